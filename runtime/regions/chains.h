/*
 * A chain is a list of regions, outermost first, with none in it twice. One thread hands its regions to
 * another as the number of a chain, which means the same for the life of the process, dormant or recorded.
 *
 * 0 is the empty chain. Any other is the index, plus 1, of a link that holds its last region and the chain
 * before that. Links lie in a hash table that threads add to without the lock, and are never removed.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

/* A number up to MAX_CHAINS + 1 in place of a region stands for a whole chain, which replaces all the regions
 * around it. No name has so small a hash. */
static inline uint64_t region_of_chain(uint32_t chain)
{
    return chain + 1;
}

static inline uint32_t chain_of_region(uint64_t region)
{
    return (uint32_t)region - 1;
}

static inline bool region_is_chain(uint64_t region)
{
    return region - 1 <= MAX_CHAINS;
}

/* The chain with one more region. Returns `parent` if that has the region already, or if there is no room. */
uint32_t chain_extend(struct runtime_process *process, uint32_t parent, uint64_t region)
    RUNTIME_PRIVATE(chain_extend);
/* The regions of a set's context. */
uint32_t chain_of_set(struct runtime_process *process, uint32_t slot) RUNTIME_PRIVATE(chain_of_set);
