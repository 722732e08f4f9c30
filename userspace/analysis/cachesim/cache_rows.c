#include "analysis/cachesim/cache_rows.h"

static void free_figures(void *data)
{
    working_set_clear(&((struct cache_figures *)data)->merged);
    g_free(data);
}

static void add_counts(uint64_t *sums, const uint64_t *counts)
{
    for (int i = 0; i < CACHE_COUNTS; i++)
        sums[i] += counts[i];
}

/* The join's place for a location. Returns NULL if the recording lacks that code. */
static const struct place *find_place(struct join *join, const struct code_location *location,
                                      GHashTable *modules)
{
    if (!grouping_has_place(&join->grouping))
        return planner_place(join->planner, NULL, NULL, NULL);

    const struct module *module = g_hash_table_lookup(modules, location->identity);
    if (!module || location->function >= module->notes->function_count)
        return NULL;

    const struct block *block =
        &module->notes->blocks[module->notes->functions[location->function].first_block];
    return planner_place(join->planner, module, block, &(struct share){.address = location->address});
}

static void add_working_set(struct cache_figures *figures, const struct working_set *added,
                            struct leaf_pool *pool)
{
    if (!figures->working_set) {
        figures->working_set = added;
        return;
    }
    if (figures->working_set != &figures->merged)
        working_set_merge(&figures->merged, figures->working_set, pool);
    working_set_merge(&figures->merged, added, pool);
    figures->working_set = &figures->merged;
}

/* Adds the stats to the row of their own region, and to those of the regions around it. */
static void add_to_rows(struct cache_rows *rows, const struct owner_chain *innermost,
                        const struct place *place, const struct cache_stats *stats, struct leaf_pool *pool)
{
    static const uint64_t nothing[QUANTITY_COUNT];

    /* Adding nothing makes the rows, if they are not there yet. */
    join_add(rows->join, innermost, place, nothing, NULL);
    for (const struct owner_chain *chain = innermost; chain; chain = chain->outer) {
        const struct row *row =
            keyed_list_find(&rows->join->rows, KEY((uintptr_t)chain->owner, (uintptr_t)place));
        struct cache_figures *figures = keyed_list_get(&rows->figures, KEY((uintptr_t)row));

        add_counts(figures->total, stats->counts);
        if (chain == innermost)
            add_counts(figures->self, stats->counts);
        add_working_set(figures, &stats->working_set, pool);
    }
}

static void add_results(struct cache_rows *rows, const struct cache_simulation *simulation,
                        const struct traces *traces)
{
    const GPtrArray *results = simulation->results.items;
    g_autoptr(GHashTable) modules = g_hash_table_new(g_str_hash, g_str_equal);

    for (guint i = 0; i < rows->join->recording->modules->len; i++) {
        struct module *module = rows->join->recording->modules->pdata[i];

        if (module->notes)
            g_hash_table_insert(modules, (void *)module->identity, module);
    }
    for (guint i = 0; i < results->len; i++) {
        const struct located_stats *result = results->pdata[i];
        const struct set *set = traces_set(traces, result->process, result->slot);
        const struct owner_chain *chain = set ? rows->join->owners->chain_of_set[set->index] : NULL;
        const struct place *place = find_place(rows->join, result->location, modules);

        add_counts(rows->counts, result->stats.counts);
        if (chain && chain->owner && place)
            add_to_rows(rows, chain, place, &result->stats, &simulation->hierarchy->pool);
        else
            rows->unplaced += cache_accesses(result->stats.counts);
    }
}

struct cache_rows *cache_rows_new(struct join *join, const struct cache_simulation *simulation,
                                  const struct traces *traces)
{
    struct cache_rows *rows = g_new(struct cache_rows, 1);

    *rows = (struct cache_rows){.model = &simulation->hierarchy->model,
                                .join = join,
                                .figures = keyed_list_new(sizeof(struct cache_figures), free_figures)};
    join->caches = rows;
    add_results(rows, simulation, traces);
    return rows;
}

void cache_rows_free(struct cache_rows *rows)
{
    join_free(rows->join);
    keyed_list_clear(&rows->figures);
    g_free(rows);
}

const struct cache_figures *cache_rows_find(const struct cache_rows *rows, const struct row *row)
{
    return keyed_list_find(&rows->figures, KEY((uintptr_t)row));
}
