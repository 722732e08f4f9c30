#include "analysis/simpoint/project_bb_file.h"

#include "base/progress.h"

#include <inttypes.h>

static bool add_line(struct projected_run *run, const struct bb_line *line, GError **error)
{
    if (line->instructions == 0) {
        run->empty_intervals++;
        return true;
    }

    struct projected_vector *projection = projected_run_add(run, line->instructions, line->offset, error);
    float scale = 1 / (float)line->instructions;
    if (!projection)
        return false;
    for (size_t i = 0; i < line->pair_count; i++) {
        const struct bb_pair *pair = &line->pairs[i];
        uint64_t *total = g_hash_table_lookup(run->profile, GSIZE_TO_POINTER(pair->id));

        if (!total) {
            total = g_new0(uint64_t, 1);
            g_hash_table_insert(run->profile, GSIZE_TO_POINTER(pair->id), total);
        }
        *total += pair->instructions;
        projection_add(projection, run->seed, pair->id, scale * (float)pair->instructions);
    }
    return g_hash_table_size(run->profile) <= PROJECTED_RUN_MAX_BLOCKS ||
           fail(error, DBMBPF_ERROR_LIMIT, "there are more block ids than the limit of %d",
                PROJECTED_RUN_MAX_BLOCKS);
}

/* GLib's own hash of a pointer drops the upper half, and some tools' ids differ only there. */
static guint hash_id(const void *key)
{
    uint64_t id = GPOINTER_TO_SIZE(key);

    return (guint)id + (guint)(id >> 32) * 2654435761U;
}

static bool add_lines(struct projected_run *run, GError **error)
{
    GError *failure = NULL;
    const struct bb_line *line;
    g_auto(Progress) progress = progress_begin("reading intervals", 0);

    run->profile = g_hash_table_new_full(hash_id, NULL, NULL, g_free);
    while ((line = bb_reader_next(run->reader, &failure))) {
        if (!add_line(run, line, error)) {
            g_prefix_error(error, "line %" PRIu64 ": ", line->number);
            return false;
        }
        progress_step(&progress);
    }
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    return run->intervals->len ||
           fail(error, DBMBPF_ERROR_FOREIGN,
                "it has no vectors (T:ID:COUNT :ID:COUNT ...); if the run was short, use a shorter interval");
}

struct projected_run *project_bb_file(const char *path, uint32_t seed, GError **error)
{
    g_autoptr(ProjectedRun) run = projected_run_new(seed);

    run->reader = bb_reader_open(path, error);
    if (run->reader && add_lines(run, error))
        return g_steal_pointer(&run);
    g_prefix_error(error, "%s: ", g_str_equal(path, "-") ? "standard input" : path);
    return NULL;
}
