#include "collect/snapshot/baseline.h"

#include "recording/sparse.h"

/* Both tables have sparse arrays of totals, by key. */
struct baseline {
    GHashTable *earlier; /* what the earlier files hold */
    GHashTable *written; /* what those and the current file hold, for the keys that have been updated in it */
    uint64_t bytes;      /* of all those arrays */
};

struct baseline *baseline_new(void)
{
    struct baseline *baseline = g_new0(struct baseline, 1);

    baseline->earlier = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
    baseline->written = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
    return baseline;
}

void baseline_free(struct baseline *baseline)
{
    if (!baseline)
        return;
    g_hash_table_unref(baseline->earlier);
    g_hash_table_unref(baseline->written);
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

GBytes *baseline_update(struct baseline *baseline, uint64_t key, GBytes *totals)
{
    GBytes *gains = baseline_subtract(baseline, key, totals);

    if (!baseline)
        return gains;
    /*
     * A total of time can fall, when a thread turns out to have ended earlier than was thought. The files
     * then hold more than the total. So what they hold is kept, or the difference would be written again as
     * the total rises.
     */
    GBytes *written = sparse_combine(gains, SPARSE_ADD, find_earlier(baseline, key));
    GBytes *before = g_hash_table_lookup(baseline->written, GSIZE_TO_POINTER(key));

    baseline->bytes += g_bytes_get_size(written) - (before ? g_bytes_get_size(before) : 0);
    g_hash_table_insert(baseline->written, GSIZE_TO_POINTER(key), written);
    return gains;
}

void baseline_update_array(struct baseline *baseline, uint64_t key, __u64 *totals, size_t count)
{
    if (!baseline)
        return;
    g_autoptr(GByteArray) encoded = g_byte_array_new();

    sparse_encode(encoded, totals, count);
    g_autoptr(GBytes) sparse = g_bytes_new(encoded->data, encoded->len);
    g_autoptr(GBytes) gains = baseline_update(baseline, key, sparse);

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
    g_hash_table_foreach_steal(baseline->written, move_to_earlier, baseline);
}

uint64_t baseline_memory(const struct baseline *baseline)
{
    return baseline ? baseline->bytes : 0;
}
