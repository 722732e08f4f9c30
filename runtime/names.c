/* The names of regions that are named at run time, which no note holds. */
#include "layout/region.h"
#include "process.h"

#define TABLE_SIZE (2 * ARENA_MAX_NAMES)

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

uint64_t names_add(const struct process *process, const char *name)
{
    struct arena *arena = arena_of(process);
    uint64_t region = names_hash(name);

    for (uint64_t step = 0; step < TABLE_SIZE; step++) {
        struct arena_name *entry = &arena->names[(region + step) % TABLE_SIZE];
        __u64 held = __atomic_load_n(&entry->region, __ATOMIC_RELAXED);

        if (held == REGION_NONE && arena->header.name_count >= ARENA_MAX_NAMES)
            break;
        if (held == REGION_NONE && __atomic_compare_exchange_n(&entry->region, &held, region, false,
                                                               __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            __atomic_fetch_add(&arena->header.name_count, 1, __ATOMIC_RELAXED);
            copy_text(entry, text_of(name));
            return region;
        }
        if (held == region)
            return region;
    }
    arena_count_loss(process, ARENA_LOST_NAMES);
    return region_hash(REGION_TOO_MANY_NAMES, sizeof REGION_TOO_MANY_NAMES - 1);
}
