#include "analysis/simpoint/projected_run.h"

struct projected_run *projected_run_new(uint32_t seed)
{
    struct projected_run *run = g_new0(struct projected_run, 1);

    run->seed = seed;
    run->intervals = g_array_new(FALSE, FALSE, sizeof(struct run_interval));
    run->projections = g_array_new(FALSE, TRUE, sizeof(struct projected_vector));
    return run;
}

void projected_run_free(struct projected_run *run)
{
    if (!run)
        return;
    g_array_unref(run->intervals);
    g_array_unref(run->projections);
    g_clear_pointer(&run->details, g_array_unref);
    g_clear_pointer(&run->profile, g_hash_table_unref);
    bb_reader_free(run->reader);
    g_free(run);
}

struct projected_vector *projected_run_add(struct projected_run *run, uint64_t instructions, uint64_t offset,
                                           GError **error)
{
    guint count = run->intervals->len;
    struct run_interval interval = {count + run->empty_intervals, run->instructions, instructions, offset};

    if (count == PROJECTED_RUN_MAX_INTERVALS) {
        fail(error, DBMBPF_ERROR_LIMIT, "there are more intervals than the limit of %d; make them longer",
             PROJECTED_RUN_MAX_INTERVALS);
        return NULL;
    }
    if (__builtin_add_overflow(interval.start, instructions, &run->instructions)) {
        fail(error, DBMBPF_ERROR_LIMIT, "the counts add up to 2^64 or more");
        return NULL;
    }
    g_array_append_val(run->intervals, interval);
    g_array_set_size(run->projections, count + 1);
    return &g_array_index(run->projections, struct projected_vector, count);
}
