#include "analysis/simpoint/projected_bbvs.h"

struct projected_bbvs *projected_bbvs_new(uint32_t seed)
{
    struct projected_bbvs *projected_bbvs = g_new0(struct projected_bbvs, 1);

    projected_bbvs->seed = seed;
    projected_bbvs->spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    projected_bbvs->projections = g_array_new(FALSE, TRUE, sizeof(struct projection));
    return projected_bbvs;
}

void projected_bbvs_free(struct projected_bbvs *projected_bbvs)
{
    if (!projected_bbvs)
        return;
    g_array_unref(projected_bbvs->spans);
    g_array_unref(projected_bbvs->projections);
    g_clear_pointer(&projected_bbvs->details, g_array_unref);
    g_clear_pointer(&projected_bbvs->profile, g_hash_table_unref);
    bb_reader_free(projected_bbvs->reader);
    g_free(projected_bbvs);
}

struct projection *projected_bbvs_add(struct projected_bbvs *projected_bbvs, uint64_t instructions,
                                      uint64_t offset, GError **error)
{
    guint count = projected_bbvs->spans->len;
    struct span span = {count + projected_bbvs->empty_intervals, projected_bbvs->instructions, instructions,
                        offset};

    if (count == PROJECTED_BBVS_MAX_INTERVALS) {
        fail(error, DBMBPF_ERROR_LIMIT, "there are more intervals than the limit of %d; make them longer",
             PROJECTED_BBVS_MAX_INTERVALS);
        return NULL;
    }
    if (__builtin_add_overflow(span.start, instructions, &projected_bbvs->instructions)) {
        fail(error, DBMBPF_ERROR_LIMIT, "the counts add up to 2^64 or more");
        return NULL;
    }
    g_array_append_val(projected_bbvs->spans, span);
    g_array_set_size(projected_bbvs->projections, count + 1);
    return &g_array_index(projected_bbvs->projections, struct projection, count);
}
