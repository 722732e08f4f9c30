/* A thread's record in the arena, and the set that it counts in. */
#include "runtime.h"

#include <errno.h>
#include <immintrin.h>

/* Up to here every thread keeps a record to itself. Later ones take over those of threads that have ended. */
#define THREADS_KEPT_APART 1024
#define REUSE_ATTEMPTS 64

static struct arena_thread *take_over_ended(struct process *process, uint32_t count, uint32_t tid)
{
    long pid = SYSTEM_CALL(getpid);

    for (int attempt = 0; attempt < REUSE_ATTEMPTS; attempt++) {
        uint32_t index = __atomic_fetch_add(&process->reuse_cursor, 1, __ATOMIC_RELAXED) % count;
        struct arena_thread *record = &arena_of(process)->threads[index];
        uint32_t owner = __atomic_load_n(&record->tid, __ATOMIC_RELAXED);

        if (owner && SYSTEM_CALL(tgkill, pid, owner, 0) == -ESRCH &&
            __atomic_compare_exchange_n(&record->tid, &owner, tid, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED)) {
            record->sharers++;
            return record;
        }
    }
    return NULL;
}

struct arena_thread *thread_claim_record(struct process *process)
{
    struct arena *arena = arena_of(process);
    uint32_t tid = (uint32_t)SYSTEM_CALL(gettid);
    uint32_t count = __atomic_load_n(&arena->header.thread_count, __ATOMIC_RELAXED);
    /* Each thread needs a few slots, and a small arena has few. */
    uint32_t kept_apart = process->geometry.slot_capacity / (ARENA_MAX_SLOTS / THREADS_KEPT_APART);

    if (count > kept_apart) {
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
    arena->threads[count].tid = tid;
    return &arena->threads[count];
}

void thread_switch_set(struct thread *thread, uint32_t set, uint64_t now)
{
    const struct process *process = this_process();
    struct arena_thread *record = thread->record;
    uint32_t old = thread->control.set;

    if (set == old)
        return;
    if (old)
        ((struct arena_set_stats *)arena_slot(process, old))->cycles += now - record->since;
    record->since = now;
    record->current = thread->control.set = set;
    /* At the end of a recording GS stays, so that the twins still running finish their counts in one set. */
    if (set)
        _writegsbase_u64((uintptr_t)arena_slot(process, set) + SET_COUNTERS_OFFSET -
                         process->geometry.origin);
}

/* After a fork, a thread from the pool is in the place of a record that is not its own. */
static struct arena_thread *claim_own_record(struct process *process, const struct thread *thread)
{
    struct arena *arena = arena_of(process);

    if (!process->thread_pool)
        return thread_claim_record(process);
    uint32_t index = (uint32_t)(thread - process->thread_pool);

    arena->header.thread_count = index + 1;
    arena->threads[index].tid = (uint32_t)SYSTEM_CALL(gettid);
    return &arena->threads[index];
}

static bool start_following(struct process *process, struct thread *thread, uint32_t session)
{
    if (!process_arm(process, session))
        return false;
    if (!arena_owns_segment(process)) {
        arena_count_loss(process, ARENA_LOST_GS);
        return false;
    }
    if (!thread->record)
        thread->record = claim_own_record(process, thread);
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
    thread_switch_set(thread, record->root, __rdtsc());
    __atomic_store_n(&record->session, session, __ATOMIC_RELEASE);
    thread->until_probe = thread->probe_period = 1;
    return true;
}

bool thread_follow(struct thread *thread, uint32_t session)
{
    /* Time from an earlier recording must not get into this one. */
    if (session)
        thread->control.set = 0;
    else
        thread_switch_set(thread, 0, __rdtsc());
    if (thread->depth > THREAD_OWN_DEPTH)
        thread->depth = THREAD_OWN_DEPTH;
    thread->session = session;
    return session && start_following(this_process(), thread, session);
}
