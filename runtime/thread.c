/* A thread's record in the arena, and the set that it counts in. */
#include "thread.h"

#include <errno.h>
#include <pthread.h>

/* Up to here, and while slots are plenty, every thread keeps a record to itself. Later ones take over those
 * of threads that have ended, and their sets with them. */
#define THREADS_KEPT_APART 1024
#define REUSE_ATTEMPTS 64

/* glibc builds a thread's clock from its ID, with no system call. */
static uint32_t tid_in_glibc(void)
{
    const int clock_type_bits = 3;
    clockid_t clock = 0;

    pthread_getcpuclockid((pthread_t)thread_pointer(), &clock);
    return (uint32_t) ~(clock >> clock_type_bits);
}

static uint32_t own_tid(const struct process *process)
{
    return process->control.makes_no_calls ? tid_in_glibc() : (uint32_t)SYSTEM_CALL(gettid);
}

bool thread_is_vfork_child(const struct process *process)
{
    return process->vforks && own_tid(process) != tid_in_glibc();
}

static struct arena_thread *make_own(const struct process *process, struct thread *thread,
                                     struct arena_thread *record)
{
    record->pointer = (uintptr_t)thread_pointer();
    /* Pairs with the acquire in take_over(). */
    __atomic_store_n(&record->tid, own_tid(process), __ATOMIC_RELEASE);
    thread->record_arena = process->control.arenas_made;
    return thread->record = record;
}

bool thread_is_alive(uint32_t tid)
{
    return SYSTEM_CALL(tgkill, SYSTEM_CALL(getpid), tid, 0) != -ESRCH;
}

static bool take_over(struct arena_thread *record, uint32_t ended_tid)
{
    if (!ended_tid ||
        !__atomic_compare_exchange_n(&record->tid, &ended_tid, 0, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return false;
    record->sharers++;
    return true;
}

static struct arena_thread *take_over_ended(struct process *process)
{
    struct arena_thread *records = arena_of(process)->threads;
    uint32_t count = __atomic_load_n(&arena_of(process)->header.thread_count, __ATOMIC_RELAXED);

    /* Two live threads never have one thread pointer, and glibc mostly gives a new thread an old one's. */
    for (struct arena_thread *record = records + count; record-- > records;) {
        uint32_t tid = __atomic_load_n(&record->tid, __ATOMIC_RELAXED);

        if (record->pointer == (uintptr_t)thread_pointer() && take_over(record, tid))
            return record;
    }
    for (uint32_t attempt = 0;
         !process->control.makes_no_calls && attempt < REUSE_ATTEMPTS && attempt < count; attempt++) {
        struct arena_thread *record = &records[process->reuse_cursor++ % count];

        if (record->tid && !thread_is_alive(record->tid) && take_over(record, record->tid))
            return record;
    }
    return NULL;
}

struct arena_thread *thread_add_record(struct process *process, struct thread *thread)
{
    struct arena *arena = arena_of(process);
    uint32_t count = __atomic_load_n(&arena->header.thread_count, __ATOMIC_RELAXED);

    /* The release pairs with the acquire in slots_table_holds(): whoever sees the count has the table mapped.
     */
    do {
        if (count >= ARENA_MAX_THREADS ||
            !reserve_take_entry(process, &process->mapped.threads_end, &arena->threads[count]))
            return NULL;
    } while (!__atomic_compare_exchange_n(&arena->header.thread_count, &count, count + 1, false,
                                          __ATOMIC_RELEASE, __ATOMIC_RELAXED));
    return make_own(process, thread, &arena->threads[count]);
}

struct arena_thread *thread_record_in_arena(const struct process *process, const struct thread *thread)
{
    return thread->record_arena == process->control.arenas_made ? thread->record : NULL;
}

static struct arena_thread *claim_record(struct process *process, struct thread *thread)
{
    struct arena_thread *record = thread_record_in_arena(process, thread);

    if (record)
        return record;
    if (arena_of(process)->header.thread_count >= THREADS_KEPT_APART || reserve_is_low(process))
        record = take_over_ended(process);
    return record ? make_own(process, thread, record) : thread_add_record(process, thread);
}

void thread_spend_time_in(struct thread *thread, uint32_t slot, uint64_t now)
{
    struct arena_thread *record = thread->record;

    if (record->current)
        arena_stats(this_process(), record->current)->cycles += now - record->since;
    record->since = now;
    record->current = slot;
}

static bool join_arena(struct process *process, struct thread *thread, uint32_t session)
{
    if (!inheritance_owns_segment(process)) {
        arena_count_loss(process, ARENA_LOST_COUNTER_BASE);
        return false;
    }
    struct arena_thread *record = claim_record(process, thread);

    if (record && !record->root)
        record->root = set_create_root(process, (uint32_t)(record - arena_of(process)->threads) + 1);
    if (!record || !record->root) {
        arena_count_loss(process, ARENA_LOST_THREADS);
        return false;
    }
    if (record->session != session)
        record->sharers = 0;
    /* Time from an earlier recording, or an earlier thread, must not get into this one. */
    record->current = 0;
    record->uses_arena = true;
    __atomic_store_n(&record->session, session, __ATOMIC_RELEASE);
    thread->has_left_arena = 0;
    thread->until_probe = thread->probe_period = 1;
    thread->random = __builtin_ia32_rdtsc();
    return true;
}

/* The lock keeps the arena from being given back meanwhile, which a process that makes no calls never does.
 */
static bool start_following(struct process *process, struct thread *thread, uint32_t session)
{
    if (process->control.makes_no_calls)
        return process_arm(process, session) && join_arena(process, thread, session);
    struct held_signals held = process_lock_blocking_signals(process);
    bool can_count = process_arm(process, session) && join_arena(process, thread, session);

    process_unlock(process, held);
    return can_count;
}

bool thread_follow(struct thread *thread, uint32_t session)
{
    inheritance_leave_sets(this_process(), thread);
    if (!session && thread_is_armed(thread))
        thread_spend_time_in(thread, 0, __builtin_ia32_rdtsc());
    thread->control.set = thread->slot = thread->starts_in = 0;
    thread->steady_gate = 0;
    thread->transfers = NULL;
    tracing_follow(this_process(), thread, session && this_process()->request->traces);
    if (thread->control.depth > THREAD_OWN_DEPTH)
        thread->control.depth = THREAD_OWN_DEPTH;
    for (uint32_t depth = 0; depth < thread->control.depth; depth++) {
        thread->open[depth].started = 0;
        thread->open[depth].origin &= ~ORIGIN_PROBED;
    }
    thread->session = session;
    return session && start_following(this_process(), thread, session);
}
