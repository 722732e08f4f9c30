/*
 * A chain is a list of regions, outermost first, with none in it twice. One thread hands its regions to
 * another as the number of a chain, which means the same for the life of the process, dormant or recorded. 0
 * is the empty chain.
 */
#include "thread.h"

#define MAX_CHAIN_REGIONS 64

enum {
    LINK_FREE,
    LINK_BEING_WRITTEN,
    LINK_READY
};

static bool chain_holds(const struct process *process, uint32_t chain, uint64_t region)
{
    for (int length = 0; chain; chain = process->chains[chain - 1].parent) {
        if (process->chains[chain - 1].region == region || ++length == MAX_CHAIN_REGIONS)
            return true;
    }
    return false;
}

uint32_t chain_extend(struct process *process, uint32_t parent, uint64_t region)
{
    if (region_is_chain(region))
        return chain_of_region(region);
    if (chain_holds(process, parent, region))
        return parent;
    for (uint64_t step = 0; step < MAX_CHAINS; step++) {
        uint32_t index = (uint32_t)((region + parent + step) % MAX_CHAINS);
        struct chain_link *link = &process->chains[index];
        /* Both acquires pair with the release below, after which the link's fields never change. */
        uint32_t state = __atomic_load_n(&link->state, __ATOMIC_ACQUIRE);

        if (state == LINK_FREE && __atomic_compare_exchange_n(&link->state, &state, LINK_BEING_WRITTEN, false,
                                                              __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE)) {
            link->region = region;
            link->parent = parent;
            __atomic_store_n(&link->state, state = LINK_READY, __ATOMIC_RELEASE);
        }
        if (state == LINK_READY && link->region == region && link->parent == parent)
            return index + 1;
    }
    if (process->armed)
        arena_count_loss(process, ARENA_LOST_INHERITANCES);
    return parent;
}

uint32_t chain_of_thread(struct process *process, struct thread *thread, uint32_t depth)
{
    uint32_t first = depth;

    while (first > 0 && !region_is_chain(thread_open_at(thread, first - 1)->region))
        first--;
    uint32_t chain = first ? chain_of_region(thread_open_at(thread, first - 1)->region)
                           : inheritance_chain(process, thread->inheritance);

    for (; first < depth; first++)
        chain = chain_extend(process, chain, thread_open_at(thread, first)->region);
    return chain;
}

uint32_t chain_of_set(struct process *process, uint32_t slot)
{
    const struct arena_set *set = &arena_of(process)->sets[slot];

    return set->parent ? chain_extend(process, chain_of_set(process, set->parent), set->region) : 0;
}
