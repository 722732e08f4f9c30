#include "threads/thread_pool.h"

#include "system/system_call.h"
#include "system/thread_local.h"
#include "system/utility.h"

#define FIRST_POOL_THREADS 16UL
/* How many entries of each pool a thread tries. */
#define POOL_PROBES 32

struct pooled_thread {
    const char *owner; /* its thread pointer, or NULL */
    struct runtime_thread thread;
};

static uint64_t pool_threads(int level)
{
    return FIRST_POOL_THREADS << 2 * level;
}

/* Maps the pool if need be. Of two threads that do so at once, the loser unmaps its own. May return NULL. */
static struct pooled_thread *find_pool(struct runtime_process *process, int level)
{
    uint64_t size = pool_threads(level) * sizeof(struct pooled_thread);
    /* A new pool is all zeros, so this load and the exchange below have nothing to order. */
    struct pooled_thread *known = __atomic_load_n(&process->thread_pools[level], __ATOMIC_RELAXED);
    struct pooled_thread *pool =
        known || process->control.makes_no_calls ? NULL : system_map_private(0, size);

    if (!pool || __atomic_compare_exchange_n(&process->thread_pools[level], &known, pool, false,
                                             __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return pool ? pool : known;
    SYSTEM_CALL(munmap, pool, size);
    return known;
}

void thread_pool_reserve(struct runtime_process *process, uint32_t threads)
{
    for (int level = 0; !process->thread_offset && level < THREAD_POOLS; level++) {
        if (!find_pool(process, level) || pool_threads(level) >= threads)
            break;
    }
}

/* No two live threads have one thread pointer, so an entry with this thread's belonged to one that has
 * ended. */
static bool claim_entry(struct pooled_thread *entry)
{
    const char *owner = NULL;

    /* Relaxed, since glibc orders the end of a thread before the reuse of its stack, and so of this entry. */
    if (!__atomic_compare_exchange_n(&entry->owner, &owner, thread_pointer(), false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED) &&
        owner != thread_pointer())
        return false;
    zero_bytes(&entry->thread, sizeof entry->thread);
    return true;
}

struct runtime_thread *thread_pool_claim(struct runtime_process *process)
{
    uint64_t first = hash_address((uintptr_t)thread_pointer());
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
