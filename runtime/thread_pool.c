/*
 * Where threads keep their state when the executable is not annotated, and so has no thread-local storage for
 * it.
 *
 * There is a series of pools, each four times the last, and each is mapped when a thread finds no room in
 * those before. A thread with a new thread pointer has just had a stack mapped, so a sandbox allows that
 * call.
 */
#include "thread.h"

#define FIRST_POOL_THREADS 16UL
#define POOL_PROBES 32

struct pooled_thread {
    const char *owner; /* its thread pointer */
    struct thread thread;
};

static uint64_t pool_threads(int level)
{
    return FIRST_POOL_THREADS << 2 * level;
}

static struct pooled_thread *find_pool(struct process *process, int level)
{
    uint64_t size = pool_threads(level) * sizeof(struct pooled_thread);
    /* A new pool is all zeros, so there is nothing to order. */
    struct pooled_thread *known = __atomic_load_n(&process->thread_pools[level], __ATOMIC_RELAXED);
    struct pooled_thread *pool =
        known || process->control.makes_no_calls ? NULL : system_map_private(0, size);

    if (!pool || __atomic_compare_exchange_n(&process->thread_pools[level], &known, pool, false,
                                             __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return pool ? pool : known;
    SYSTEM_CALL(munmap, pool, size);
    return known;
}

void thread_pool_reserve(struct process *process, uint32_t threads)
{
    for (int level = 0; !process->thread_offset && level < THREAD_POOLS; level++) {
        if (!find_pool(process, level) || pool_threads(level) >= threads)
            break;
    }
}

/* No two live threads have one thread pointer, so an entry with this thread's is that of one that has ended.
 */
static bool claim_entry(struct pooled_thread *entry)
{
    const char *owner = NULL;

    /* glibc orders the end of a thread before the reuse of its stack, and so of this entry. */
    if (!__atomic_compare_exchange_n(&entry->owner, &owner, thread_pointer(), false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED) &&
        owner != thread_pointer())
        return false;
    for (size_t i = 0; i < sizeof entry->thread; i++)
        ((volatile char *)&entry->thread)[i] = 0;
    return true;
}

struct thread *thread_pool_claim(struct process *process)
{
    uint64_t first = (uintptr_t)thread_pointer() * 0x9e3779b97f4a7c15 >> 32;
    struct pooled_thread *pool = NULL;

    for (int level = 0; level < THREAD_POOLS && (pool = find_pool(process, level)); level++) {
        for (uint64_t step = 0; step < POOL_PROBES; step++) {
            struct pooled_thread *entry = &pool[(first + step) % pool_threads(level)];

            if (claim_entry(entry))
                return &entry->thread;
        }
    }
    return NULL;
}
