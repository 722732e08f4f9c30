#include "collect/arena/arena_tables.h"

#include "collect/arena/arena_file.h"
#include "layout/region.h"

#include <string.h>

G_STATIC_ASSERT(ARENA_SAMPLES == RECORDING_SAMPLES);

/* The entries before `slot` have been checked already. */
static bool is_sound(const struct arena_set *sets, uint32_t slot, const struct arena_header *header)
{
    const struct arena_set *set = &sets[slot];

    if (set->owner > header->thread_count || set->parent >= slot || set->sample > ARENA_SAMPLES)
        return false;
    if (!set->parent)
        return set->region == REGION_NONE && !set->sample;

    const struct arena_set *parent = &sets[set->parent];
    if (parent->owner != set->owner || parent->sample || parent->chain_length >= RECORDING_MAX_DEPTH)
        return false;
    return set->sample ? set->region == parent->region : set->region != REGION_NONE;
}

bool arena_tables_read_sets(int arena, const struct arena_header *header, struct arena_set **sets)
{
    size_t offset = offsetof(struct arena, sets);
    /*
     * The runtime writes `owner` last, but one pread() may copy an entry's bytes in any order. So the table
     * is read twice: an owner from the first read vouches for the other fields in the second.
     */
    g_autofree struct arena_set *first = arena_read_table(arena, offset, header->slot_count, sizeof(*first));
    struct arena_set *table = *sets = arena_read_table(arena, offset, header->slot_count, sizeof(*first));
    bool all_sound = true;

    for (uint32_t slot = 1; slot < header->slot_count; slot++) {
        struct arena_set *set = &table[slot];

        set->owner = first[slot].owner;
        if (set->owner && !is_sound(table, slot, header)) {
            all_sound = false;
            set->owner = 0;
        }
        set->chain_length = set->owner && set->parent ? table[set->parent].chain_length + 1 : 0;
    }
    return all_sound;
}

/*
 * Returns the name for g_free(), or NULL while its text is half written and so does not match its hash. A
 * name that was too long for the entry gets its hash added, to tell it from others that start alike.
 */
static char *spell_name(const struct arena_name *entry)
{
    size_t length = strnlen(entry->text, sizeof(entry->text) - 1);

    if (region_hash(entry->text, length) == entry->region)
        return g_strndup(entry->text, length);
    if (length < sizeof(entry->text) - 1)
        return NULL;
    return g_strdup_printf("%.*s... (%016llx)", (int)length, entry->text, entry->region);
}

uint32_t arena_tables_put_names(int arena, struct recording_writer *writer)
{
    g_autofree struct arena_name *names =
        arena_read_table(arena, offsetof(struct arena, names), ARENA_MAX_NAMES, sizeof(*names));
    uint32_t count = 0;

    for (size_t i = 0; i < ARENA_MAX_NAMES; i++) {
        g_autofree char *name = names[i].region != REGION_NONE ? spell_name(&names[i]) : NULL;

        if (name)
            recording_put_name(writer, names[i].region, name);
        count += name != NULL;
    }
    return count;
}
