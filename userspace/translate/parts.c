#include "translate/parts.h"

#include "base/number.h"
#include "recording/sparse.h"

#include <stdlib.h>

/* Where a fragment's latest form is stored. */
struct fragment_place {
    uint32_t part; /* 0 if it has to be stored, or stored again */
    uint32_t first_counter;
    GArray *crossings; /* the addresses of those that have been used, in order; or NULL */
};

struct parts {
    const struct twin *twin;
    GArray *places; /* by fragment */
    uint32_t open_part;
    uint32_t open_counters;
    GByteArray *open_bytes;
};

/* What one of the module's counters belongs to. */
struct counter_owner {
    uint32_t fragment;
    const struct twin_crossing *crossing; /* or NULL */
};

struct placed_count {
    uint32_t part;
    uint32_t counter;
    uint64_t value;
};

static void clear_place(void *place)
{
    g_clear_pointer(&((struct fragment_place *)place)->crossings, g_array_unref);
}

struct parts *parts_new(const struct twin *twin)
{
    struct parts *parts = g_new(struct parts, 1);

    *parts = (struct parts){twin, g_array_new(FALSE, TRUE, sizeof(struct fragment_place)), 1, 0,
                            g_byte_array_new()};
    g_array_set_clear_func(parts->places, clear_place);
    return parts;
}

void parts_free(struct parts *parts)
{
    g_array_unref(parts->places);
    g_byte_array_unref(parts->open_bytes);
    g_free(parts);
}

static int compare_to_fragment(const void *counter, const void *row)
{
    const struct twin_fragment *fragment = row;
    uint64_t index = *(const uint64_t *)counter;

    return index < fragment->first_counter ? -1 : index - fragment->first_counter >= fragment->counter_count;
}

static int compare_to_crossing(const void *counter, const void *row)
{
    uint64_t index = *(const uint64_t *)counter, first = ((const struct twin_crossing *)row)->counter;

    return index < first ? -1 : index > first + 1;
}

static const void *search(const GArray *table, uint64_t counter, GCompareFunc compare)
{
    return table->len ? bsearch(&counter, table->data, table->len, g_array_get_element_size((GArray *)table),
                                compare)
                      : NULL;
}

/* Every counter below the twin's count has an owner. */
static struct counter_owner find_owner(const struct twin *twin, uint64_t counter)
{
    const struct twin_fragment *fragment = search(twin->tables[TWIN_FRAGMENTS], counter, compare_to_fragment);
    const struct twin_crossing *crossing =
        fragment ? NULL : search(twin->tables[TWIN_CROSSINGS], counter, compare_to_crossing);

    return (struct counter_owner){
        crossing ? crossing->fragment
                 : (uint32_t)(fragment - TWIN_ROW(twin, TWIN_FRAGMENTS, struct twin_fragment, 0)),
        crossing};
}

static struct fragment_place *place_of(const struct parts *parts, uint32_t fragment)
{
    return &g_array_index(parts->places, struct fragment_place, fragment);
}

/* Where the address is among the place's crossings, or would be. */
static uint32_t rank_of(const struct fragment_place *place, uint32_t address)
{
    uint32_t rank = 0;

    for (uint32_t end = place->crossings->len; rank < end;) {
        uint32_t middle = rank + (end - rank) / 2;

        if (g_array_index(place->crossings, uint32_t, middle) < address)
            rank = middle + 1;
        else
            end = middle;
    }
    return rank;
}

static void note_crossing(struct parts *parts, const struct twin_crossing *crossing)
{
    struct fragment_place *place = place_of(parts, crossing->fragment);

    if (!place->crossings)
        place->crossings = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    uint32_t rank = rank_of(place, crossing->address);

    if (rank < place->crossings->len && g_array_index(place->crossings, uint32_t, rank) == crossing->address)
        return;
    g_array_insert_val(place->crossings, rank, crossing->address);
    place->part = 0;
}

static void append_rows(struct parts *parts, GArray *table, uint32_t first, uint32_t count)
{
    size_t size = g_array_get_element_size(table);

    if (count)
        g_byte_array_append(parts->open_bytes, (const guint8 *)table->data + first * size,
                            (guint)(count * size));
}

static void store_fragment(struct parts *parts, uint32_t number)
{
    struct fragment_place *place = place_of(parts, number);
    struct part_fragment stored = {*TWIN_ROW(parts->twin, TWIN_FRAGMENTS, struct twin_fragment, number),
                                   place->crossings ? place->crossings->len : 0};

    place->part = parts->open_part;
    place->first_counter = stored.fragment.first_counter = parts->open_counters;
    parts->open_counters += stored.fragment.counter_count + 2 * stored.crossing_count;
    g_byte_array_append(parts->open_bytes, (const guint8 *)&stored, sizeof stored);
    append_rows(parts, parts->twin->tables[TWIN_BLOCKS], stored.fragment.first_block,
                stored.fragment.block_count);
    append_rows(parts, parts->twin->tables[TWIN_SITES], stored.fragment.first_site,
                stored.fragment.site_count);
    if (place->crossings)
        append_rows(parts, place->crossings, 0, stored.crossing_count);
}

uint32_t parts_place_fragment(struct parts *parts, uint32_t fragment)
{
    g_array_set_size(parts->places, parts->twin->tables[TWIN_FRAGMENTS]->len);
    if (!place_of(parts, fragment)->part)
        store_fragment(parts, fragment);
    return place_of(parts, fragment)->part;
}

static struct placed_count place_count(struct parts *parts, uint64_t counter, uint64_t value)
{
    struct counter_owner owner = find_owner(parts->twin, counter);
    const struct twin_fragment *fragment =
        TWIN_ROW(parts->twin, TWIN_FRAGMENTS, struct twin_fragment, owner.fragment);
    const struct fragment_place *place = place_of(parts, owner.fragment);
    uint64_t own = owner.crossing ? fragment->counter_count + 2 * rank_of(place, owner.crossing->address) +
                                        (counter - owner.crossing->counter)
                                  : counter - fragment->first_counter;

    if (!place->part)
        store_fragment(parts, owner.fragment);
    return (struct placed_count){place->part, place->first_counter + (uint32_t)own, value};
}

static int compare_counts(const void *left, const void *right)
{
    const struct placed_count *a = left, *b = right;

    return a->part != b->part ? COMPARE(a->part, b->part) : COMPARE(a->counter, b->counter);
}

static void write_counts(const GArray *counts, GByteArray *output)
{
    for (guint i = 0; i < counts->len;) {
        uint32_t part = g_array_index(counts, struct placed_count, i).part;
        g_autoptr(GByteArray) bytes = g_byte_array_new();
        struct sparse_writer writer = {.bytes = bytes};

        for (const struct placed_count *count;
             i < counts->len && (count = &g_array_index(counts, struct placed_count, i))->part == part; i++)
            sparse_put(&writer, count->counter, count->value);
        bytes_append_uleb(output, part);
        bytes_append_uleb(output, bytes->len);
        g_byte_array_append(output, bytes->data, bytes->len);
    }
}

/* The first pass finds all crossings, so that no fragment changes its form halfway through its counters. */
void parts_split(struct parts *parts, GBytes *counters, GByteArray *output)
{
    const struct twin *twin = parts->twin;
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(struct placed_count));

    g_array_set_size(parts->places, twin->tables[TWIN_FRAGMENTS]->len);
    for (struct sparse_reader reader = sparse_start(counters, twin->counter_count); sparse_next(&reader);) {
        const struct twin_crossing *crossing =
            search(twin->tables[TWIN_CROSSINGS], reader.index, compare_to_crossing);

        if (crossing)
            note_crossing(parts, crossing);
    }
    for (struct sparse_reader reader = sparse_start(counters, twin->counter_count); sparse_next(&reader);) {
        struct placed_count count = place_count(parts, reader.index, reader.value);

        g_array_append_val(counts, count);
    }
    g_array_sort(counts, compare_counts);
    write_counts(counts, output);
}

GBytes *parts_close(struct parts *parts)
{
    GBytes *closed = g_byte_array_free_to_bytes(parts->open_bytes);

    parts->open_bytes = g_byte_array_new();
    parts->open_part++;
    parts->open_counters = 0;
    return closed;
}
