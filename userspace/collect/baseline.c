#include "collect/baseline.h"

#include "recording/sparse.h"

/* Both hold sparse arrays, by key. */
struct baseline {
    GHashTable *earlier;
    GHashTable *booked;
    uint64_t bytes; /* of all those arrays */
};

struct baseline *baseline_new(void)
{
    struct baseline *baseline = g_new0(struct baseline, 1);

    baseline->earlier = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
    baseline->booked = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
    return baseline;
}

void baseline_free(struct baseline *baseline)
{
    if (!baseline)
        return;
    g_hash_table_unref(baseline->earlier);
    g_hash_table_unref(baseline->booked);
    g_free(baseline);
}

static struct sparse_reader read_earlier(const struct baseline *baseline, uint64_t key, size_t count)
{
    GBytes *earlier = baseline ? g_hash_table_lookup(baseline->earlier, GSIZE_TO_POINTER(key)) : NULL;

    return earlier ? sparse_start(earlier, count) : (struct sparse_reader){0};
}

void baseline_subtract(const struct baseline *baseline, uint64_t key, __u64 *totals, size_t count)
{
    for (struct sparse_reader reader = read_earlier(baseline, key, count); sparse_next(&reader);)
        totals[reader.index] -= MIN(totals[reader.index], reader.value);
}

void baseline_book(struct baseline *baseline, uint64_t key, __u64 *totals, size_t count)
{
    if (!baseline)
        return;
    g_autoptr(GByteArray) encoded = g_byte_array_new();

    /* A time can fall, once a thread is known to have ended. What it falls by must not be booked twice. */
    for (struct sparse_reader reader = read_earlier(baseline, key, count); sparse_next(&reader);)
        totals[reader.index] = MAX(totals[reader.index], reader.value);
    sparse_encode(encoded, totals, count);
    GBytes *before = g_hash_table_lookup(baseline->booked, GSIZE_TO_POINTER(key));
    baseline->bytes += encoded->len - (before ? g_bytes_get_size(before) : 0);
    g_hash_table_insert(baseline->booked, GSIZE_TO_POINTER(key), g_bytes_new(encoded->data, encoded->len));
    baseline_subtract(baseline, key, totals, count);
}

static gboolean move_to_earlier(void *key, void *totals, void *data)
{
    struct baseline *baseline = data;
    GBytes *before = g_hash_table_lookup(baseline->earlier, key);

    baseline->bytes -= before ? g_bytes_get_size(before) : 0;
    g_hash_table_insert(baseline->earlier, key, totals);
    return TRUE;
}

void baseline_advance(struct baseline *baseline)
{
    g_hash_table_foreach_steal(baseline->booked, move_to_earlier, baseline);
}

uint64_t baseline_memory(const struct baseline *baseline)
{
    return baseline ? baseline->bytes : 0;
}
