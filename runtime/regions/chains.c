#include "regions/chains.h"

#include "layout/arena.h"
#include "state/arena_access.h"

#define MAX_CHAIN_REGIONS 64

/* chain_link.state */
enum {
    LINK_FREE,
    LINK_BEING_WRITTEN,
    LINK_READY
};

/* Also true if the chain is too long to take another region. */
static bool chain_holds(const struct runtime_process *process, uint32_t chain, uint64_t region)
{
    for (int length = 0; chain; chain = process->chains[chain - 1].parent) {
        if (process->chains[chain - 1].region == region || ++length == MAX_CHAIN_REGIONS)
            return true;
    }
    return false;
}

/* It passes over a link that is being written and does not wait, since the writer may be the code that this
 * signal handler interrupted. One list of regions may therefore get two numbers. */
uint32_t chain_extend(struct runtime_process *process, uint32_t parent, uint64_t region)
{
    if (region_is_chain(region))
        return chain_of_region(region);
    if (chain_holds(process, parent, region))
        return parent;
    for (uint64_t step = 0; step < MAX_CHAINS; step++) {
        uint32_t index = (uint32_t)((region + parent + step) % MAX_CHAINS);
        struct chain_link *link = &process->chains[index];
        /* The acquires pair with the release below, after which the link's fields never change. */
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

uint32_t chain_of_set(struct runtime_process *process, uint32_t slot)
{
    const struct arena_set *set = &arena_of(process)->sets[slot];

    return set->parent ? chain_extend(process, chain_of_set(process, set->parent), set->region) : 0;
}
