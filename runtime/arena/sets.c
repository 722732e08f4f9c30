#include "arena/sets.h"

#include "arena/reserve.h"
#include "layout/arena.h"
#include "layout/region.h"
#include "state/arena_access.h"

#define MAX_CHAIN_LENGTH 64

static uint32_t create_set(struct runtime_process *process, struct arena_set like)
{
    uint32_t slot = like.chain_length <= MAX_CHAIN_LENGTH ? reserve_take_slot(process, 0) : 0;
    struct arena_set *set = &arena_of(process)->sets[slot];

    if (slot) {
        set->region = like.region;
        set->parent = like.parent;
        set->sample = like.sample;
        set->chain_length = like.chain_length;
        set->is_inherited = like.is_inherited;
        /* The release pairs with the collector's read of the table, to which a slot without an owner is not
         * yet a set. */
        __atomic_store_n(&set->owner, like.owner, __ATOMIC_RELEASE);
    }
    return slot;
}

uint32_t set_create_root(struct runtime_process *process, uint32_t owner)
{
    return create_set(process, (struct arena_set){.region = REGION_NONE, .owner = owner});
}

uint32_t set_sample(struct runtime_process *process, uint32_t set, uint32_t number)
{
    struct arena_set *context = &arena_of(process)->sets[set];
    uint32_t index = number % ARENA_SAMPLES;

    if (!context->samples[index])
        context->samples[index] = (uint16_t)create_set(process, (struct arena_set){.region = context->region,
                                                                                   .parent = set,
                                                                                   .owner = context->owner,
                                                                                   .sample = index + 1});
    if (!context->samples[index])
        arena_count_loss(process, ARENA_LOST_SAMPLES);
    return context->samples[index];
}

/* The link that holds the child's slot, or that would. Siblings form a binary search tree, which stays in
 * balance because its keys are hashes. */
static uint16_t *find_link(struct arena_set *sets, uint32_t parent, uint64_t region, bool is_inherited)
{
    uint16_t *link = &sets[parent].first_child[is_inherited];

    while (*link && sets[*link].region != region)
        link = region < sets[*link].region ? &sets[*link].lesser_sibling : &sets[*link].greater_sibling;
    return link;
}

/* Makes the child if need be. */
static uint32_t child_of(struct runtime_process *process, uint32_t parent, uint64_t region, bool is_inherited)
{
    struct arena_set *sets = arena_of(process)->sets;

    if (!parent)
        return 0;
    uint16_t *link = find_link(sets, parent, region, is_inherited);

    if (!*link)
        *link =
            (uint16_t)create_set(process, (struct arena_set){.region = region,
                                                             .parent = parent,
                                                             .owner = sets[parent].owner,
                                                             .is_inherited = is_inherited,
                                                             .chain_length = sets[parent].chain_length + 1});
    return *link;
}

/* The set whose chain is that of `from` with the region taken out. */
static uint32_t without_region(struct runtime_process *process, uint32_t from, uint64_t region)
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

uint32_t set_find(const struct runtime_process *process, uint32_t from, uint64_t region)
{
    return *find_link(arena_of(process)->sets, from, region, false);
}

uint32_t set_enter(struct runtime_process *process, uint32_t from, uint64_t region, bool is_inherited)
{
    if (arena_of(process)->sets[from].region == region)
        return from;
    uint32_t known = *find_link(arena_of(process)->sets, from, region, is_inherited);

    return known ? known : child_of(process, without_region(process, from, region), region, is_inherited);
}

void set_count_entry(const struct runtime_process *process, uint32_t set, uint32_t slot)
{
    if (slot == set)
        arena_stats(process, set)->counted_entries++;
    else if (slot)
        arena_stats(process, slot)->entries++;
}
