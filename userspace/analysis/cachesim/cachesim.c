#include "analysis/cachesim/cachesim.h"

#include "base/text.h"

#include <inttypes.h>

static void free_figures(void *data)
{
    working_set_clear(&((struct cache_figures *)data)->merged);
    g_free(data);
}

static void free_view(void *data)
{
    struct cache_view *view = data;

    join_free(view->join);
    keyed_list_clear(&view->figures);
    g_free(view);
}

struct cachesim *cachesim_new(const struct cache_model *model, const struct grouping *finest, bool is_online)
{
    struct cachesim *cachesim = g_new0(struct cachesim, 1);

    cachesim->simulation = simulation_new(model, finest);
    cachesim->batch_queue = is_online ? batch_queue_new(simulation_take, cachesim->simulation) : NULL;
    cachesim->decoder = is_online ? decoder_new(batch_queue_take, cachesim->batch_queue)
                                  : decoder_new(simulation_take, cachesim->simulation);
    cachesim->views = g_ptr_array_new_with_free_func(free_view);
    return cachesim;
}

void cachesim_free(struct cachesim *cachesim)
{
    if (!cachesim)
        return;
    batch_queue_free(cachesim->batch_queue);
    g_ptr_array_unref(cachesim->views);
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

/* Sums over the whole simulation. */
struct sums_of_charges {
    uint64_t counts[CACHE_COUNTS];
    uint64_t unplaced; /* accesses that are in no row */
};

static void add_counts(uint64_t *sums, const uint64_t *counts)
{
    for (int i = 0; i < CACHE_COUNTS; i++)
        sums[i] += counts[i];
}

/* NULL if the recording lacks the code. */
static const struct place *find_place(struct join *join, const struct locus *locus, GHashTable *modules)
{
    if (!grouping_has_place(&join->grouping))
        return planner_place(join->planner, NULL, NULL, NULL);

    const struct module *module = g_hash_table_lookup(modules, locus->identity);
    if (!module || locus->function >= module->notes->function_count)
        return NULL;

    const struct block *block = &module->notes->blocks[module->notes->functions[locus->function].first_block];
    return planner_place(join->planner, module, block, &(struct share){.address = locus->address});
}

static void add_working_set(struct cache_figures *figures, const struct working_set *data,
                            struct patchwork *patchwork)
{
    if (!figures->data) {
        figures->data = data;
        return;
    }
    if (figures->data != &figures->merged)
        working_set_merge(&figures->merged, figures->data, patchwork);
    working_set_merge(&figures->merged, data, patchwork);
    figures->data = &figures->merged;
}

static void add_to_rows(struct cache_view *view, const struct batch *innermost, const struct place *place,
                        const struct account *account, struct patchwork *patchwork)
{
    static const uint64_t nothing[TALLY_COUNT];

    /* Makes sure of the rows. */
    join_add(view->join, innermost, place, nothing, NULL);
    for (const struct batch *batch = innermost; batch; batch = batch->outer) {
        const struct row *row =
            keyed_list_find(&view->join->rows, KEY((uintptr_t)batch->scope, (uintptr_t)place));
        struct cache_figures *figures = keyed_list_get(&view->figures, KEY((uintptr_t)row));

        add_counts(figures->total, account->counts);
        if (batch == innermost)
            add_counts(figures->self, account->counts);
        add_working_set(figures, &account->data, patchwork);
    }
}

static struct sums_of_charges add_charges(const struct cachesim *cachesim, struct cache_view *view)
{
    const GPtrArray *charges = cachesim->simulation->charges.items;
    g_autoptr(GHashTable) modules = g_hash_table_new(g_str_hash, g_str_equal);
    struct sums_of_charges sums = {0};

    for (guint i = 0; i < cachesim->recording->modules->len; i++) {
        struct module *module = cachesim->recording->modules->pdata[i];

        if (module->notes)
            g_hash_table_insert(modules, (void *)module->identity, module);
    }
    for (guint i = 0; i < charges->len; i++) {
        const struct charge *charge = charges->pdata[i];
        const struct set *set = traces_set(cachesim->traces, charge->process, charge->slot);
        const struct batch *batch = set ? view->join->scopes->batch_of_set[set->index] : NULL;
        const struct place *place = find_place(view->join, charge->locus, modules);

        add_counts(sums.counts, charge->account.counts);
        if (batch && batch->scope && place)
            add_to_rows(view, batch, place, &charge->account, &cachesim->simulation->hierarchy->patchwork);
        else
            sums.unplaced += cache_accesses(charge->account.counts);
    }
    return sums;
}

static void add_fact(struct table *facts, enum cache_level level, const char *what, enum unit unit,
                     struct cell value)
{
    g_autofree char *name = g_strconcat(cache_level_name(level), "_", what, NULL);

    table_add_fact(facts, table_keep(facts, name), unit, value);
}

static void add_model(struct document *document, const struct cache_model *model)
{
    struct table *facts = document->tables->pdata[REPORT_FACTS_INDEX];
    g_autofree char *description = cache_model_describe(model);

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

static void add_outcome(struct document *document, const struct simulation *simulation,
                        struct sums_of_charges sums)
{
    const struct hierarchy *hierarchy = simulation->hierarchy;
    struct table *facts = document->tables->pdata[REPORT_FACTS_INDEX];
    uint64_t warming = cache_accesses(simulation->warm_up.counts), counted = cache_accesses(sums.counts);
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
    if (sums.unplaced)
        document_add_notice(
            document, "unplaced",
            "Accesses that are in no row, since the recording lacks their region or their code: %" PRIu64 ".",
            sums.unplaced);
    if (hierarchy->handovers)
        document_add_notice(
            document, "shared_cores",
            "There were more threads than the %u --cores. Times that one took over another's caches: %" PRIu64
            ".",
            hierarchy->model.cores, hierarchy->handovers);
    if (hierarchy->patchwork.ran_out)
        document_add_notice(document, "working_set_limit",
                            "Working sets are lower bounds, since they took more memory than is allowed; use "
                            "a coarser --by.");
}

/* That the counts are exact would be taken to be about the misses. */
static void drop_exactness(struct document *document)
{
    if (document->notices->len &&
        g_str_equal(g_array_index(document->notices, struct notice, 0).kind, "exact"))
        g_array_remove_index(document->notices, 0);
}

struct document *cachesim_document(struct cachesim *cachesim, const struct grouping *grouping,
                                   struct table **rows, GError **error)
{
    struct join *join = join_new(cachesim->recording, grouping, error);

    if (!join)
        return NULL;

    struct cache_view *view = g_new(struct cache_view, 1);
    *view = (struct cache_view){&cachesim->simulation->hierarchy->model, join,
                                keyed_list_new(sizeof(struct cache_figures), free_figures)};
    join->caches = view;
    g_ptr_array_add(cachesim->views, view);

    struct trace_totals totals = decoder_totals(cachesim->decoder);
    g_autoptr(Document) document = report_start(join);
    drop_exactness(document);
    cachesim->report_notices = document->notices->len;
    add_model(document, view->model);
    add_outcome(document, cachesim->simulation, add_charges(cachesim, view));
    if (!trace_add_notices(document, cachesim->recording, cachesim->traces, &totals, error))
        return NULL;
    *rows = document_add_table(document, REPORT_ROWS, join);
    for (guint i = 0; i < join->rows.items->len; i++) {
        struct row *row = join->rows.items->pdata[i];

        if (row->total[METRIC_INSTRUCTIONS] || keyed_list_find(&view->figures, KEY((uintptr_t)row)))
            g_ptr_array_add((*rows)->rows, row);
    }
    cachesim_add_columns(*rows, view);
    return g_steal_pointer(&document);
}
