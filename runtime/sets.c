/*
 * A thread's sets form a tree, with a child for each region entered from a context. Only that thread reads or
 * changes it. A region that is entered again moves to the end of the chain, so recursion needs no new sets.
 */
#include "layout/region.h"
#include "runtime.h"

/* The children of a set are a binary search tree, which their hashes keep in balance. */
enum {
    FIRST_CHILD,
    LESSER_SIBLING,
    GREATER_SIBLING,
    CHAIN_LENGTH
};

#define MAX_CHAIN_LENGTH 64

static uint32_t create(struct process *process, uint32_t owner, uint32_t parent, uint64_t region)
{
    struct arena_set *sets = arena_of(process)->sets;
    uint32_t length = parent ? sets[parent].search[CHAIN_LENGTH] + 1 : 0;
    uint32_t slot = length <= MAX_CHAIN_LENGTH ? arena_take_slot(process) : 0;

    if (slot) {
        sets[slot].region = region;
        sets[slot].parent = parent;
        sets[slot].search[CHAIN_LENGTH] = length;
        __atomic_store_n(&sets[slot].owner, owner, __ATOMIC_RELEASE);
    }
    return slot;
}

uint32_t set_create_root(struct process *process, uint32_t owner)
{
    return create(process, owner, 0, REGION_NONE);
}

/* Where the child is named, or would be. */
static uint32_t *find_link(struct arena_set *sets, uint32_t parent, uint64_t region)
{
    uint32_t *link = &sets[parent].search[FIRST_CHILD];

    while (*link && sets[*link].region != region)
        link = &sets[*link].search[region < sets[*link].region ? LESSER_SIBLING : GREATER_SIBLING];
    return link;
}

static uint32_t child_of(struct process *process, uint32_t parent, uint64_t region)
{
    struct arena_set *sets = arena_of(process)->sets;

    if (!parent)
        return 0;
    uint32_t *link = find_link(sets, parent, region);

    if (!*link)
        *link = create(process, sets[parent].owner, parent, region);
    return *link;
}

static uint32_t without_region(struct process *process, uint32_t from, uint64_t region)
{
    const struct arena_set *sets = arena_of(process)->sets;
    uint32_t inner[MAX_CHAIN_LENGTH];
    uint32_t count = 0;
    uint32_t set = from;

    for (; sets[set].parent && sets[set].region != region && count < MAX_CHAIN_LENGTH; set = sets[set].parent)
        inner[count++] = set;
    if (sets[set].region != region)
        return from;
    for (set = sets[set].parent; count > 0;)
        set = child_of(process, set, sets[inner[--count]].region);
    return set;
}

uint32_t set_enter(struct process *process, uint32_t from, uint64_t region)
{
    struct arena_set *sets = arena_of(process)->sets;

    if (sets[from].region == region)
        return from;
    uint32_t known = *find_link(sets, from, region);

    return known ? known : child_of(process, without_region(process, from, region), region);
}
