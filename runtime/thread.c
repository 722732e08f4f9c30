/* A thread's record in the arena, and the set that it counts in. */
#include "thread.h"

#include <errno.h>
#include <pthread.h>

/* Up to here every thread keeps a record to itself. Later ones take over those of threads that have ended. */
#define THREADS_KEPT_APART 1024
#define REUSE_ATTEMPTS 64

static struct arena_thread *make_own(struct arena_thread *record, uint32_t tid)
{
    record->pointer = (uintptr_t)thread_pointer();
    __atomic_store_n(&record->tid, tid, __ATOMIC_RELEASE);
    return record;
}

/* glibc builds a thread's clock from its ID, with no system call. */
static uint32_t own_tid(const struct process *process)
{
    const int clock_type_bits = 3;
    clockid_t clock = 0;

    if (!process->control.makes_no_calls)
        return (uint32_t)SYSTEM_CALL(gettid);
    pthread_getcpuclockid((pthread_t)thread_pointer(), &clock);
    return (uint32_t) ~(clock >> clock_type_bits);
}

/* Two live threads never have one thread pointer, and glibc mostly gives a new thread an old one's. */
static bool has_ended(const struct process *process, const struct arena_thread *record, uint32_t tid,
                      long pid)
{
    return record->pointer == (uintptr_t)thread_pointer() ||
           (!process->control.makes_no_calls && SYSTEM_CALL(tgkill, pid, tid, 0) == -ESRCH);
}

static struct arena_thread *take_over_ended(struct process *process, uint32_t count, uint32_t tid)
{
    bool may_call = !process->control.makes_no_calls;
    long pid = may_call ? SYSTEM_CALL(getpid) : 0;

    for (uint32_t attempt = 0; attempt < (may_call ? REUSE_ATTEMPTS : count); attempt++) {
        uint32_t index = __atomic_fetch_add(&process->reuse_cursor, 1, __ATOMIC_RELAXED) % count;
        struct arena_thread *record = &arena_of(process)->threads[index];
        uint32_t owner = __atomic_load_n(&record->tid, __ATOMIC_ACQUIRE);

        if (owner && has_ended(process, record, owner, pid) &&
            __atomic_compare_exchange_n(&record->tid, &owner, 0, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            record->sharers++;
            return make_own(record, tid);
        }
    }
    return NULL;
}

static struct arena_thread *claim_record(struct process *process)
{
    struct arena *arena = arena_of(process);
    uint32_t tid = own_tid(process);
    uint32_t count = __atomic_load_n(&arena->header.thread_count, __ATOMIC_RELAXED);
    /* Each thread needs a few slots, and a small arena has few. */
    uint32_t slots =
        process->control.makes_no_calls ? process->slots_exposed : process->geometry.slot_capacity;

    if (count > slots / (ARENA_MAX_SLOTS / THREADS_KEPT_APART)) {
        struct arena_thread *record =
            take_over_ended(process, count < ARENA_MAX_THREADS ? count : ARENA_MAX_THREADS, tid);

        if (record)
            return record;
    }
    if (count < ARENA_MAX_THREADS)
        count = __atomic_fetch_add(&arena->header.thread_count, 1, __ATOMIC_RELAXED);
    if (count >= ARENA_MAX_THREADS) {
        arena_count_loss(process, ARENA_LOST_THREADS);
        return NULL;
    }
    return make_own(&arena->threads[count], tid);
}

void thread_spend_time_in(struct thread *thread, uint32_t slot, uint64_t now)
{
    struct arena_thread *record = thread->record;

    if (record->current)
        arena_stats(this_process(), record->current)->cycles += now - record->since;
    record->since = now;
    record->current = slot;
}

static bool start_following(struct process *process, struct thread *thread, uint32_t session)
{
    if (!process_arm(process, session))
        return false;
    if (!loan_owns_segment(process)) {
        arena_count_loss(process, ARENA_LOST_GS);
        return false;
    }
    if (!thread->record)
        thread->record = claim_record(process);
    struct arena_thread *record = thread->record;

    if (!record)
        return false;
    if (!record->root)
        record->root = set_create_root(process, (uint32_t)(record - arena_of(process)->threads) + 1);
    if (!record->root) {
        arena_count_loss(process, ARENA_LOST_THREADS);
        return false;
    }
    if (record->session != session)
        record->sharers = 0;
    /* Time from an earlier recording, or an earlier thread, must not get into this one. */
    record->current = 0;
    __atomic_store_n(&record->session, session, __ATOMIC_RELEASE);
    loan_take_inherited(process, thread);
    thread->until_probe = thread->probe_period = 1;
    thread->random = __builtin_ia32_rdtsc();
    return true;
}

bool thread_follow(struct thread *thread, uint32_t session)
{
    if (!session && thread_is_armed(thread))
        thread_spend_time_in(thread, 0, __builtin_ia32_rdtsc());
    thread->control.set = thread->slot = 0;
    thread->steady_gate = 0;
    thread->transfers = NULL;
    tracing_follow(this_process(), thread, session && this_process()->request->traces);
    if (thread->depth > THREAD_OWN_DEPTH)
        thread->depth = THREAD_OWN_DEPTH;
    for (uint32_t depth = 0; depth < thread->depth; depth++) {
        thread->open[depth].started = 0;
        thread->open[depth].origin &= ~ORIGIN_PROBED;
    }
    thread->session = session;
    return session && start_following(this_process(), thread, session);
}
