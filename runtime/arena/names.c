#include "arena/names.h"

#include "arena/reserve.h"
#include "layout/arena.h"
#include "layout/region.h"
#include "state/arena_access.h"

#define NAME_BUCKETS (2 * ARENA_MAX_NAMES)

static const char *text_of(const char *name)
{
    return name && *name ? name : "(no name)";
}

static void copy_text(struct arena_name *entry, const char *text)
{
    for (uint64_t i = 0; text[i] && i < sizeof entry->text - 1; i++)
        entry->text[i] = text[i];
}

uint64_t names_hash(const char *name)
{
    const char *text = text_of(name);
    uint64_t length = 0;

    while (length < REGION_NAME_MAX && text[length])
        length++;
    return region_hash(text, length);
}

/* Returns the entry's index plus 1, or 0. Two threads may add one name at once, and one entry then stays out
 * of the hash table. */
static uint16_t add_name_entry(struct runtime_process *process, uint64_t region, const char *text)
{
    struct arena *arena = arena_of(process);
    /* The count only hands out indices, and orders nothing. */
    uint32_t index = __atomic_load_n(&arena->header.name_count, __ATOMIC_RELAXED);

    do {
        if (index >= ARENA_MAX_NAMES ||
            !reserve_take_entry(process, &process->mapped.names_end, &arena->names[index]))
            return 0;
    } while (!__atomic_compare_exchange_n(&arena->header.name_count, &index, index + 1, false,
                                          __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    copy_text(&arena->names[index], text);
    /* The release pairs with the collector's read: an entry that has its region has its text. */
    __atomic_store_n(&arena->names[index].region, region, __ATOMIC_RELEASE);
    return (uint16_t)(index + 1);
}

uint64_t names_add(struct runtime_process *process, const char *name)
{
    struct arena *arena = arena_of(process);
    uint64_t region = names_hash(name);
    uint16_t added = 0;

    for (uint64_t step = 0; step < NAME_BUCKETS; step++) {
        __u16 *bucket = &arena->name_index[(region + step) % NAME_BUCKETS];
        /* Both acquires pair with the release in another thread's exchange below: an entry that is in the
         * hash table is mapped, and has its region. */
        __u16 held = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);

        if (!held && !added && !(added = add_name_entry(process, region, text_of(name))))
            break;
        if ((!held &&
             __atomic_compare_exchange_n(bucket, &held, added, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) ||
            arena->names[held - 1].region == region)
            return region;
    }
    arena_count_loss(process, ARENA_LOST_NAMES);
    return region_hash(REGION_TOO_MANY_NAMES, sizeof REGION_TOO_MANY_NAMES - 1);
}
