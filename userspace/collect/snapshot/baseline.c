#include "collect/snapshot/baseline.h"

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

static GBytes *find_earlier(const struct baseline *baseline, uint64_t key)
{
    return baseline ? g_hash_table_lookup(baseline->earlier, GSIZE_TO_POINTER(key)) : NULL;
}

GBytes *baseline_subtract(const struct baseline *baseline, uint64_t key, GBytes *totals)
{
    return sparse_combine(totals, SPARSE_EXCESS, find_earlier(baseline, key));
}

GBytes *baseline_book_sparse(struct baseline *baseline, uint64_t key, GBytes *totals)
{
    GBytes *gains = baseline_subtract(baseline, key, totals);

    if (!baseline)
        return gains;
    /* A time can fall, once a thread is known to have ended. What it falls by must not be booked twice. */
    GBytes *booked = sparse_combine(gains, SPARSE_ADD, find_earlier(baseline, key));
    GBytes *before = g_hash_table_lookup(baseline->booked, GSIZE_TO_POINTER(key));

    baseline->bytes += g_bytes_get_size(booked) - (before ? g_bytes_get_size(before) : 0);
    g_hash_table_insert(baseline->booked, GSIZE_TO_POINTER(key), booked);
    return gains;
}

void baseline_book(struct baseline *baseline, uint64_t key, __u64 *totals, size_t count)
{
    if (!baseline)
        return;
    g_autoptr(GByteArray) encoded = g_byte_array_new();

    sparse_encode(encoded, totals, count);
    g_autoptr(GBytes) sparse = g_bytes_new(encoded->data, encoded->len);
    g_autoptr(GBytes) gains = baseline_book_sparse(baseline, key, sparse);

    memset(totals, 0, count * sizeof(*totals));
    for (struct sparse_reader reader = sparse_start(gains, count); sparse_next(&reader);)
        totals[reader.index] = reader.value;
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
