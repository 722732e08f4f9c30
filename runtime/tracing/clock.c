/*
 * Cuts a thread's work into intervals; layout/clock.h has the idea.
 *
 * The instructions that are left of an interval are in the pool or in some lane. A lane that is overdrawn
 * gets more from the pool. When that is empty all lanes are called in, and either the interval is over or the
 * game starts again with what they had left. Nothing here depends on time, so the same run gives the same
 * cuts.
 *
 * The collector zeroes all this as it leaves, perhaps under a thread that is still here. So zeros do no harm.
 */
#include "tracing/clock.h"

#include "arch/arch.h"
#include "arena/counter_base.h"
#include "arena/reserve.h"
#include "collector/wait.h"
#include "layout/control.h"
#include "state/arena_access.h"
#include "state/process.h"
#include "state/this_thread.h"
#include "state/thread.h"
#include "tracing/tracing.h"

#define MAX_ACCOUNTS 32768
/* What a lane gets when no interval is kept: enough to cost nothing, and little if one is kept next. */
#define IDLE_GRANT 65536
/* If every account took its first grant for nothing, the lanes would hold about this part of the pool. */
#define FIRST_GRANTS_SHARE 4
#define FEWEST_ACCOUNTS 16
/* While the ring is full, a cut is tried again after this part of an interval. */
#define RETRY_SHARE 8

/* A function that has run in this interval, in one set. */
struct account {
    uint64_t face;                /* from the first slot */
    int64_t granted[CLOCK_LANES]; /* since the lanes were last called in */
    uint32_t first_counter;
    uint32_t counter_count;
    uint32_t set;
    uint32_t module;
};

struct clock {
    struct clock_ring ring;
    __u64 stalled;
    uint32_t session;
    uint32_t account_count;
    /* Instructions from when the pool was last filled, which was with the lesser: */
    int64_t until_cut;
    int64_t until_window_edge;
    uint64_t cuts;
    int64_t pool;
    int64_t first_grant;
    struct account accounts[MAX_ACCOUNTS];
};

/* In one instruction, since a signal handler may charge the lane too. */
static void add_to_lane(struct clock_face *face, int lane, int64_t amount)
{
    arch_add_uninterrupted(&face->lanes[lane], amount);
}

static struct clock_face *face_of(const struct runtime_process *process, const struct account *account)
{
    return (struct clock_face *)((char *)arena_slot(process, 0) + account->face);
}

static bool await_room(const struct runtime_process *process, struct clock *clock)
{
    uint64_t read = __atomic_load_n(&clock->ring.read, __ATOMIC_ACQUIRE);

    return clock->ring.written - read < CLOCK_RING_RECORDS ||
           collector_await_reading(process, &clock->ring.read, read, &clock->stalled);
}

static bool put_record(const struct runtime_process *process, struct clock *clock, struct clock_record record)
{
    struct clock_ring *ring = &clock->ring;

    if (!await_room(process, clock))
        return false;
    ring->records[ring->written % CLOCK_RING_RECORDS] = record;
    __atomic_store_n(&ring->written, ring->written + 1, __ATOMIC_RELEASE);
    return true;
}

static bool put_change(const struct runtime_process *process, struct clock *clock,
                       const struct account *account, uint32_t counter, uint64_t gain)
{
    return put_record(process, clock,
                      (struct clock_record){gain, account->first_counter + counter, account->set,
                                            account->module, CLOCK_CHANGE});
}

static bool put_changes(const struct runtime_process *process, struct clock *clock)
{
    for (uint32_t i = 0; i < clock->account_count; i++) {
        const struct account account = clock->accounts[i];
        struct clock_face *face = face_of(process, &account);
        const uint64_t *counters = (uint64_t *)face - account.counter_count;
        uint64_t *last = (uint64_t *)(face + 1);

        for (uint32_t counter = 0; account.face && counter < account.counter_count; counter++) {
            uint64_t gain = counters[counter] - last[counter];

            if (!gain)
                continue;
            if (!await_room(process, clock))
                return false;
            /* A handler that jumps away in between leaves the gain to the last interval, and does not double
             * it. */
            last[counter] += gain;
            put_change(process, clock, &account, counter, gain);
        }
    }
    return true;
}

static void choose_first_grant(struct clock *clock, uint32_t accounts)
{
    clock->first_grant = clock->pool / (FIRST_GRANTS_SHARE * (accounts + FEWEST_ACCOUNTS));
}

static void call_in_lanes(const struct runtime_process *process, struct clock *clock)
{
    for (uint32_t i = 0; i < clock->account_count; i++) {
        struct account *account = &clock->accounts[i];
        struct clock_face *face = face_of(process, account);

        for (int lane = 0; lane < CLOCK_LANES; lane++) {
            int64_t left = face->lanes[lane];

            add_to_lane(face, lane, -left);
            clock->pool += left;
            account->granted[lane] = 0;
        }
    }
    choose_first_grant(clock, clock->account_count);
}

/* A lane's grants grow with what it has used, so that it asks seldom and leaves little. False if the pool is
 * short. */
static bool fund_lanes(struct clock *clock, struct account *account, struct clock_face *face)
{
    for (int lane = 0; lane < CLOCK_LANES; lane++) {
        int64_t debt = -face->lanes[lane];

        if (debt <= 0)
            continue;
        if (debt > clock->pool)
            return false;
        int64_t wanted = clock->first_grant + account->granted[lane] / 2;
        int64_t most = (clock->pool - debt) / 2;
        int64_t grant = debt + (wanted < 0 ? 0 : wanted < most ? wanted : most);

        add_to_lane(face, lane, grant);
        account->granted[lane] += grant;
        clock->pool -= grant;
    }
    return true;
}

static struct account *add_account(struct clock *clock, struct clock_face *face, struct account account)
{
    uint32_t index = clock->account_count;

    face->account = index;
    clock->accounts[index] = account;
    clock->account_count = index + 1;
    return &clock->accounts[index];
}

/* `linked` is the face's address in its module. NULL if it is not this thread's, or there is no room. */
static struct account *find_account(const struct runtime_process *process,
                                    const struct runtime_thread *thread, struct clock *clock,
                                    struct clock_face *face, uintptr_t linked, uint32_t counter_count)
{
    uint64_t offset = (uintptr_t)face - (uintptr_t)arena_slot(process, 0);
    uint64_t index = face->account;

    if (index < clock->account_count && clock->accounts[index].face == offset)
        return &clock->accounts[index];
    if (counter_base_slot(process, arch_counter_base()) != thread->slot)
        return NULL;
    if (clock->account_count == MAX_ACCOUNTS) {
        call_in_lanes(process, clock);
        if (!put_changes(process, clock))
            return NULL;
        clock->account_count = 0;
    }
    return add_account(
        clock, face,
        (struct account){
            .face = offset,
            .first_counter =
                (uint32_t)((linked - (uintptr_t)this_module.counters) / sizeof(uint64_t)) - counter_count,
            .counter_count = counter_count,
            .set = thread->slot,
            .module = this_module.index,
        });
}

static int64_t next_deadline(const struct clock *clock)
{
    return clock->until_cut < clock->until_window_edge ? clock->until_cut : clock->until_window_edge;
}

static bool is_point(const volatile struct control_request *request, uint64_t interval)
{
    for (uint32_t i = 0; i < request->point_count && i < CONTROL_MAX_POINTS; i++) {
        if (request->points[i] == interval)
            return true;
    }
    return false;
}

/* The last change tells the reader which set was cut. That function runs on, so it keeps its account. */
static void cut(const struct runtime_process *process, struct runtime_thread *thread, struct clock *clock,
                struct account account, struct clock_place place)
{
    clock->until_cut = (int64_t)process->request->interval;
    if (!put_changes(process, clock) || !put_change(process, clock, &account, 0, 0) ||
        !put_record(process, clock,
                    (struct clock_record){arch_cycles(), account.first_counter, place.block, account.module,
                                          CLOCK_CUT})) {
        clock->until_cut /= RETRY_SHARE;
        return;
    }
    clock->account_count = 0;
    add_account(clock, face_of(process, &account), account);
    clock->cuts++;
    if (process->request->point_count)
        tracing_set_window(process, thread, is_point(process->request, clock->cuts));
}

static int64_t window_length(const volatile struct control_request *request,
                             const struct runtime_thread *thread)
{
    return request->window_on ? (int64_t)(thread->trace.in_window ? request->window_on : request->window_off)
                              : INT64_MAX;
}

/* With the lanes called in, and the pool used up. */
static void meet_deadline(const struct runtime_process *process, struct runtime_thread *thread,
                          struct clock *clock, const struct account *account, struct clock_place place)
{
    int64_t passed = next_deadline(clock) - (clock->pool - place.ahead);
    uint32_t accounts = clock->account_count;

    clock->until_cut -= passed;
    clock->until_window_edge -= passed;
    if (clock->until_cut <= 0)
        cut(process, thread, clock, *account, place);
    if (clock->until_window_edge <= 0) {
        tracing_set_window(process, thread, !thread->trace.in_window);
        clock->until_window_edge = window_length(process->request, thread);
    }
    clock->pool = next_deadline(clock) + place.ahead;
    choose_first_grant(clock, accounts);
}

/* NULL if the thread keeps none. */
static struct clock *find_clock(struct runtime_process *process, const struct runtime_thread *thread)
{
    if (!thread->slot || !process->request->interval || thread->session != process->request->session)
        return NULL;
    if (!thread->record->clock) {
        process->has_clock = true;
        thread->record->clock = reserve_take_slot(process, sizeof(struct clock));
    }
    if (!thread->record->clock)
        return NULL;
    struct clock *clock = arena_slot(process, thread->record->clock);

    if (clock->session != thread->session) {
        clock->session = thread->session;
        clock->account_count = 0;
        clock->until_cut = (int64_t)process->request->interval;
        clock->until_window_edge = window_length(process->request, thread);
        clock->pool = next_deadline(clock);
        choose_first_grant(clock, clock->account_count);
        put_record(process, clock, (struct clock_record){.value = arch_cycles(), .kind = CLOCK_START});
    }
    return clock;
}

static bool keep_time(struct runtime_process *process, struct runtime_thread *thread, struct clock_face *face,
                      uintptr_t linked, struct clock_place place)
{
    struct clock *clock = find_clock(process, thread);
    struct account *account =
        clock ? find_account(process, thread, clock, face, linked, place.counter_count) : NULL;

    if (thread->trace.in_gap)
        tracing_end_gap(process, thread);
    /* A twin that cannot cross over here comes back at its next charge. */
    if (account && thread->trace.attempts && !place.can_trace) {
        thread->trace.attempts--;
        return true;
    }
    if (account && !fund_lanes(clock, account, face)) {
        call_in_lanes(process, clock);
        if (clock->pool <= place.ahead)
            meet_deadline(process, thread, clock, account, place);
    }
    return account != NULL;
}

/* Whatever it leaves overdrawn comes back at the next charge. */
bool clock_check(struct clock_place place, uintptr_t linked)
{
    struct runtime_process *process = this_process();
    struct runtime_thread *thread = this_thread();
    struct clock_face *face =
        (struct clock_face *)(arch_counter_base() + linked + (uintptr_t)this_module.control.counter_shift);
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);

    /* A child that has not left its parent's arena yet must keep off its lanes. A check in this very frame
     * was cut short by a jump out of a signal handler, to code that has no hook. */
    if (!*process->unforked || (thread && (thread->busy || (thread->in_clock && thread->in_clock != frame))))
        return false;
    if (thread) {
        thread->in_clock = frame;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        bool is_kept = keep_time(process, thread, face, linked, place);

        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        thread->in_clock = 0;
        if (is_kept)
            return thread->trace.in_window && !thread->trace.in_gap;
    }
    for (int lane = 0; lane < CLOCK_LANES; lane++) {
        if (face->lanes[lane] < 0)
            face->lanes[lane] = IDLE_GRANT;
    }
    return false;
}
