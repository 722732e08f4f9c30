#include "analysis/sketch.h"

struct sketch *sketch_new(uint32_t seed)
{
    struct sketch *sketch = g_new0(struct sketch, 1);

    sketch->seed = seed;
    sketch->spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    sketch->projections = g_array_new(FALSE, TRUE, sizeof(struct projection));
    return sketch;
}

void sketch_free(struct sketch *sketch)
{
    if (!sketch)
        return;
    g_array_unref(sketch->spans);
    g_array_unref(sketch->projections);
    g_clear_pointer(&sketch->details, g_array_unref);
    g_clear_pointer(&sketch->profile, g_hash_table_unref);
    bb_reader_free(sketch->reader);
    g_free(sketch);
}

struct projection *sketch_add(struct sketch *sketch, uint64_t instructions, uint64_t offset, GError **error)
{
    guint count = sketch->spans->len;
    struct span span = {count + sketch->empty_intervals, sketch->instructions, instructions, offset};

    if (count == SKETCH_MAX_INTERVALS) {
        fail(error, DBMBPF_ERROR_LIMIT, "there are more intervals than the limit of %d; make them longer",
             SKETCH_MAX_INTERVALS);
        return NULL;
    }
    if (__builtin_add_overflow(span.start, instructions, &sketch->instructions)) {
        fail(error, DBMBPF_ERROR_LIMIT, "the counts add up to 2^64 or more");
        return NULL;
    }
    g_array_append_val(sketch->spans, span);
    g_array_set_size(sketch->projections, count + 1);
    return &g_array_index(sketch->projections, struct projection, count);
}
