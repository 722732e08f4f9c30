/*
 * A thread's sets form a tree, with a child for each region entered from a context. Only that thread reads or
 * changes it. A region that is entered again moves to the end of the chain, so recursion needs no new sets.
 * A region that the thread has borrowed has other sets than one that it opens itself.
 */
#include "layout/region.h"
#include "process.h"

#define MAX_CHAIN_LENGTH 64

static uint32_t create(struct process *process, struct arena_set like)
{
    uint32_t slot = like.chain_length <= MAX_CHAIN_LENGTH ? reserve_take_slot(process, 0) : 0;
    struct arena_set *set = &arena_of(process)->sets[slot];

    if (slot) {
        set->region = like.region;
        set->parent = like.parent;
        set->sample = like.sample;
        set->chain_length = like.chain_length;
        set->is_inherited = like.is_inherited;
        __atomic_store_n(&set->owner, like.owner, __ATOMIC_RELEASE);
    }
    return slot;
}

uint32_t set_create_root(struct process *process, uint32_t owner)
{
    return create(process, (struct arena_set){.region = REGION_NONE, .owner = owner});
}

uint32_t set_sample(struct process *process, uint32_t set, uint32_t number)
{
    struct arena_set *context = &arena_of(process)->sets[set];
    uint32_t index = number % ARENA_SAMPLES;

    if (!context->samples[index])
        context->samples[index] = (uint16_t)create(process, (struct arena_set){.region = context->region,
                                                                               .parent = set,
                                                                               .owner = context->owner,
                                                                               .sample = index + 1});
    if (!context->samples[index])
        arena_count_loss(process, ARENA_LOST_SAMPLES);
    return context->samples[index];
}

/* Where the child is named, or would be. Children form a search tree, which their hashes keep in balance. */
static uint16_t *find_link(struct arena_set *sets, uint32_t parent, uint64_t region, bool is_inherited)
{
    uint16_t *link = &sets[parent].first_child[is_inherited];

    while (*link && sets[*link].region != region)
        link = region < sets[*link].region ? &sets[*link].lesser_sibling : &sets[*link].greater_sibling;
    return link;
}

static uint32_t child_of(struct process *process, uint32_t parent, uint64_t region, bool is_inherited)
{
    struct arena_set *sets = arena_of(process)->sets;

    if (!parent)
        return 0;
    uint16_t *link = find_link(sets, parent, region, is_inherited);

    if (!*link)
        *link = (uint16_t)create(process, (struct arena_set){.region = region,
                                                             .parent = parent,
                                                             .owner = sets[parent].owner,
                                                             .is_inherited = is_inherited,
                                                             .chain_length = sets[parent].chain_length + 1});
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
    for (set = sets[set].parent; count-- > 0;)
        set = child_of(process, set, sets[inner[count]].region, sets[inner[count]].is_inherited);
    return set;
}

uint32_t set_find(const struct process *process, uint32_t from, uint64_t region)
{
    return *find_link(arena_of(process)->sets, from, region, false);
}

uint32_t set_enter(struct process *process, uint32_t from, uint64_t region, bool is_inherited)
{
    if (arena_of(process)->sets[from].region == region)
        return from;
    uint32_t known = *find_link(arena_of(process)->sets, from, region, is_inherited);

    return known ? known : child_of(process, without_region(process, from, region), region, is_inherited);
}
