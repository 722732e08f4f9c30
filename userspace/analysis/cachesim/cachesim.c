#include "analysis/cachesim/cachesim.h"

#include "analysis/cachesim/cachesim_columns.h"
#include "analysis/trace/interleave.h"
#include "analysis/trace/trace_notices.h"
#include "base/text.h"

#include <inttypes.h>

struct cachesim *cachesim_new(const struct cache_config *model, const struct grouping *finest, bool is_online)
{
    struct cachesim *cachesim = g_new0(struct cachesim, 1);

    cachesim->simulation = simulation_new(model, finest);
    cachesim->batch_queue = is_online ? batch_queue_new(simulation_take, cachesim->simulation) : NULL;
    cachesim->decoder = is_online ? decoder_new(batch_queue_take, cachesim->batch_queue)
                                  : decoder_new(simulation_take, cachesim->simulation);
    cachesim->cache_rows = g_ptr_array_new_with_free_func((GDestroyNotify)cache_rows_free);
    return cachesim;
}

void cachesim_free(struct cachesim *cachesim)
{
    if (!cachesim)
        return;
    batch_queue_free(cachesim->batch_queue);
    g_ptr_array_unref(cachesim->cache_rows);
    simulation_free(cachesim->simulation);
    decoder_free(cachesim->decoder);
    traces_close(cachesim->traces);
    g_free(cachesim);
}

bool cachesim_read(struct cachesim *cachesim, const struct recording *recording, GError **error)
{
    cachesim->recording = recording;
    if (!(cachesim->traces = traces_open(recording, error)) ||
        !(cachesim->batch_queue
              ? decoder_finish(cachesim->decoder, error) && batch_queue_finish(cachesim->batch_queue, error)
              : decoder_read(cachesim->decoder, cachesim->traces, error)))
        return false;
    simulation_finish(cachesim->simulation);
    return true;
}

static void add_fact(struct table *facts, enum cache_level level, const char *what, enum unit unit,
                     struct cell value)
{
    g_autofree char *name = g_strconcat(cache_level_name(level), "_", what, NULL);

    table_add_fact(facts, table_keep(facts, name), unit, value);
}

static void add_model(struct document *document, const struct cache_config *model)
{
    struct table *facts = document->tables->pdata[REPORT_FACTS_INDEX];
    g_autofree char *description = cache_config_describe(model);

    for (enum cache_level level = 0; level < LEVEL_COUNT; level++) {
        const struct cache_shape *shape = &model->levels[level];
        bool is_tlb = level == LEVEL_TLB;

        add_fact(facts, level, is_tlb ? "entries" : "bytes", is_tlb ? UNIT_COUNT : UNIT_BYTES,
                 cell_integer(shape->size));
        add_fact(facts, level, "ways", UNIT_COUNT, shape->size ? cell_integer(shape->ways) : cell_empty());
        add_fact(facts, level, "policy", UNIT_TEXT,
                 cell_text(shape->size ? cache_policy_name(shape->policy) : ""));
    }
    table_add_fact(facts, "line_bytes", UNIT_BYTES, cell_integer(model->line));
    table_add_fact(facts, "page_bytes", UNIT_BYTES, cell_integer(model->page));
    document_add_notice(document, "cache_model", "Simulated: %s.", description);
}

static void add_outcome(struct document *document, const struct cache_simulation *simulation,
                        const struct cache_rows *rows)
{
    const struct hierarchy *hierarchy = simulation->hierarchy;
    struct table *facts = document->tables->pdata[REPORT_FACTS_INDEX];
    uint64_t warming = cache_accesses(simulation->warm_up.counts), counted = cache_accesses(rows->counts);
    uint64_t dirty = hierarchy_dirty_lines(hierarchy) * hierarchy->model.line;
    g_autofree char *dirty_text = text_bytes((double)dirty);

    table_add_fact(facts, "cores", UNIT_COUNT, cell_integer(hierarchy->cores->len));
    table_add_fact(facts, "accesses", UNIT_COUNT, cell_integer(counted));
    table_add_fact(facts, "warm_up_accesses", UNIT_COUNT, cell_integer(warming));
    table_add_fact(facts, "dirty_bytes", UNIT_BYTES, cell_integer(dirty));
    if (dirty)
        document_add_notice(document, "still_dirty",
                            "Still dirty in the caches at the end, so not in DRAM bytes: %s.", dirty_text);
    if (warming)
        document_add_notice(document, "warm_up",
                            "Accesses that only warmed the caches up after %" PRIu64
                            " gap%s, and are in no row: %" PRIu64 " (%.1f%%).%s",
                            simulation->gaps, simulation->gaps == 1 ? "" : "s", warming,
                            100.0 * (double)warming / (double)(warming + counted),
                            warming > counted ? " Record longer windows, or give a shorter --warm-up." : "");
    if (rows->unplaced)
        document_add_notice(
            document, "unplaced",
            "Accesses that are in no row, since the recording lacks their region or their code: %" PRIu64 ".",
            rows->unplaced);
    if (hierarchy->handovers)
        document_add_notice(
            document, "shared_cores",
            "There were more threads than the %u --cores. Times that one took over another's caches: %" PRIu64
            ".",
            hierarchy->model.cores, hierarchy->handovers);
    if (hierarchy->pool.ran_out)
        document_add_notice(document, "working_set_limit",
                            "Working sets are lower bounds, since they took more memory than is allowed; use "
                            "a coarser --by.");
}

/* Removes the report's notice that the counts are exact, which readers would take to be about the misses. */
static void drop_exactness(struct document *document)
{
    document_remove_notices(document, "exact");
    document_remove_notices(document, "counted_exactly");
}

struct document *cachesim_document(struct cachesim *cachesim, const struct grouping *grouping,
                                   struct table **rows, GError **error)
{
    struct join *join = join_new(cachesim->recording, grouping, error);

    if (!join)
        return NULL;

    /* The notices are about what was counted, so they are made before the simulation adds rows to the join.
     */
    struct trace_totals totals = decoder_totals(cachesim->decoder);
    g_autoptr(Document) document = report_start(join);
    drop_exactness(document);
    cachesim->report_notices = document->notices->len;

    struct cache_rows *cache_rows = cache_rows_new(join, cachesim->simulation, cachesim->traces);
    g_ptr_array_add(cachesim->cache_rows, cache_rows);
    add_model(document, cache_rows->model);
    add_outcome(document, cachesim->simulation, cache_rows);
    if (!trace_add_notices(document, cachesim->recording, cachesim->traces, &totals, error))
        return NULL;
    *rows = document_add_table(document, REPORT_ROWS, join);
    for (guint i = 0; i < join->rows.items->len; i++) {
        struct row *row = join->rows.items->pdata[i];

        if (row->total[METRIC_INSTRUCTIONS] || cache_rows_find(cache_rows, row))
            g_ptr_array_add((*rows)->rows, row);
    }
    cachesim_add_columns(*rows, cache_rows);
    return g_steal_pointer(&document);
}
