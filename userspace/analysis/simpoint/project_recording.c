#include "analysis/simpoint/project_recording.h"

struct block_history {
    uint64_t executions;    /* in the intervals so far */
    uint64_t latest;        /* its executions in the last interval in which it ran */
    uint32_t next_interval; /* the index of the interval after that one */
    bool shared;            /* it also ran outside the region, so its count is not the simulator's */
};

struct projector {
    struct projected_run *run;
    struct vectors *vectors;
    struct block_history *blocks; /* by id */
    uint32_t next_id;             /* the block that ran right after the interval before, or 0 */
    uint32_t closing_id;          /* a block whose last execution so far stands for the end of the run */
};

static const struct function *function_of(const struct projector *projector, uint32_t id)
{
    const struct vector_block *block = vectors_block(projector->vectors, id);

    return &block->module->notes->functions[block->block->function];
}

/* A function's blocks have consecutive ids, so one pass over the entries sums each function. */
static const char *hottest_function(const struct projector *projector, const struct interval *interval)
{
    const struct function *current = function_of(projector, interval->entries[0].id);
    const char *hottest = "";
    uint64_t sum = 0, most = 0;

    for (uint32_t i = 0; i < interval->entry_count; i++) {
        const struct function *function = function_of(projector, interval->entries[i].id);

        sum = (function == current ? sum : 0) + interval->entries[i].instructions;
        current = function;
        if (sum > most) {
            most = sum;
            hottest = function->name;
        }
    }
    return hottest;
}

static struct address_marker marker_at(const struct projector *projector, uint32_t id, uint64_t count,
                                       bool exact)
{
    const struct vector_block *block = vectors_block(projector->vectors, id);

    return (struct address_marker){block->module, block->block->code.start, count,
                                   exact && projector->run->threads == 1, projector->blocks[id].shared};
}

/*
 * Chooses a block for a marker that cannot be exact. One that runs often `on_both_sides` of a boundary runs
 * soon after it, so that counts most. Ties go to the busiest in this interval, and blocks that also ran
 * outside the region come last.
 */
static uint32_t busiest_block(const struct projector *projector, const struct interval *interval,
                              bool on_both_sides)
{
    uint32_t index = projector->run->details->len, best_id = interval->entries[0].id;
    double best = 0;

    for (uint32_t i = 0; i < interval->entry_count; i++) {
        const struct vector_entry *entry = &interval->entries[i];
        const struct block_history *history = &projector->blocks[entry->id];
        uint64_t before = on_both_sides && history->next_interval == index ? history->latest : 0;
        double merit = (double)MIN(before, entry->executions) + (double)entry->executions * 0x1p-64;

        merit *= history->shared ? 0x1p-128 : 1;
        if (merit > best) {
            best = merit;
            best_id = entry->id;
        }
    }
    return best_id;
}

static uint32_t entry_of_main(const struct projector *projector, const struct interval *interval)
{
    for (uint32_t i = 0; i < interval->entry_count; i++) {
        uint32_t id = interval->entries[i].id;

        /* The first of its blocks that ran and has instructions. */
        if (g_str_equal(function_of(projector, id)->name, "main"))
            return id;
    }
    return 0;
}

/*
 * The marker for an interval's start: the block that ran next after the cut if that is known, or else main()
 * in the first interval, or else a busy block.
 */
static struct address_marker find_start(struct projector *projector, const struct interval *interval)
{
    bool exact = projector->next_id && !projector->blocks[projector->next_id].shared;
    uint32_t id = exact                          ? projector->next_id
                  : projector->run->details->len ? 0
                                                 : entry_of_main(projector, interval);

    /*
     * If the start is itself a busy block, the end uses the same one. Another's last execution might come
     * before it.
     */
    projector->closing_id = busiest_block(projector, interval, !id);
    id = id ? id : projector->closing_id;
    return marker_at(projector, id, projector->blocks[id].executions + 1, exact);
}

static bool add_interval(struct projector *projector, const struct interval *interval, GError **error)
{
    struct projected_run *run = projector->run;
    struct interval_detail detail = {interval->start_ns,
                                     interval->end_ns,
                                     hottest_function(projector, interval),
                                     find_start(projector, interval),
                                     {0}};
    uint64_t instructions = 0;

    for (uint32_t i = 0; i < interval->entry_count; i++)
        instructions += interval->entries[i].instructions;

    struct projected_vector *projection = projected_run_add(run, MAX(instructions, 1), 0, error);
    float scale = 1 / (float)MAX(instructions, 1);
    if (!projection)
        return false;
    for (uint32_t i = 0; i < interval->entry_count; i++) {
        const struct vector_entry *entry = &interval->entries[i];
        struct block_history *history = &projector->blocks[entry->id];

        projection_add(projection, run->seed, entry->id, scale * (float)entry->instructions);
        history->executions += entry->executions;
        history->latest = entry->executions;
        history->next_interval = run->intervals->len;
    }
    for (int metric = 0; metric < METRIC_COUNT; metric++)
        run->metrics[metric] += detail.metrics[metric] = interval->metrics[metric];
    g_array_append_val(run->details, detail);
    if (!interval->by_clock && !run->by_ticks) {
        run->by_ticks = true;
        run->lacks_clock = vectors_lack_clock(run->recording);
    }
    projector->next_id = interval->next_id;
    return true;
}

/*
 * Finds the blocks that also ran outside the region, by comparing their executions with those of the whole
 * run.
 */
static bool find_shared_blocks(struct projector *projector, GError **error)
{
    g_autoptr(Vectors) all = vectors_open(projector->run->recording, &(struct vector_selection){0}, error);
    g_autoptr(GHashTable) executions = g_hash_table_new(NULL, NULL);

    if (!all)
        return false;
    for (uint32_t id = 1; id <= vectors_block_count(all); id++) {
        const struct vector_block *block = vectors_block(all, id);

        g_hash_table_insert(executions, (void *)block->block, GSIZE_TO_POINTER(block->executions));
    }
    for (uint32_t id = 1; id <= vectors_block_count(projector->vectors); id++) {
        const struct vector_block *block = vectors_block(projector->vectors, id);

        projector->blocks[id].shared =
            GPOINTER_TO_SIZE(g_hash_table_lookup(executions, block->block)) != block->executions;
    }
    return true;
}

static void count_threads(struct projected_run *run, const GPtrArray *threads)
{
    const struct recording_process *process = NULL;

    for (guint i = 0; i < threads->len; i++) {
        const struct thread *thread = threads->pdata[i];

        run->threads += 1 + thread->record.sharers;
        run->processes += thread->process != process;
        process = thread->process;
    }
}

/*
 * Joins the threads if several counted something. A lone thread keeps its own intervals, as in its .bb file.
 */
static struct vectors *open_vectors(struct projected_run *run, GError **error)
{
    struct vector_selection selection = {run->region, .global = run->recording->threads->len > 1};
    g_autoptr(Vectors) vectors = vectors_open(run->recording, &selection, error);

    if (!vectors)
        return NULL;
    count_threads(run, vectors_threads(vectors));
    if (!selection.global || vectors_threads(vectors)->len > 1)
        return g_steal_pointer(&vectors);
    g_clear_pointer(&vectors, vectors_free);
    selection.global = false;
    return vectors_open(run->recording, &selection, error);
}

static bool add_intervals(struct projector *projector, GError **error)
{
    GError *failure = NULL;
    const struct interval *interval;

    while ((interval = vectors_next(projector->vectors, &failure))) {
        if (!add_interval(projector, interval, error))
            return false;
    }
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    if (!projector->closing_id)
        return fail(error, DBMBPF_ERROR_NOT_FOUND,
                    "%s: nothing was counted%s, so there are no phases; see dbmbpf report",
                    projector->run->recording->path, projector->run->region ? " in that region" : "");
    projector->run->end = marker_at(projector, projector->closing_id,
                                    projector->blocks[projector->closing_id].executions, false);
    return true;
}

struct projected_run *project_recording(const struct recording *recording, const char *region, uint32_t seed,
                                        GError **error)
{
    g_autoptr(ProjectedRun) run = projected_run_new(seed);

    run->recording = recording;
    run->region = region;
    run->details = g_array_new(FALSE, FALSE, sizeof(struct interval_detail));

    g_autoptr(Vectors) vectors = open_vectors(run, error);
    if (!vectors)
        return NULL;

    g_autofree struct block_history *blocks = g_new0(struct block_history, vectors_block_count(vectors) + 1);
    struct projector projector = {.run = run, .vectors = vectors, .blocks = blocks};
    if ((region && !find_shared_blocks(&projector, error)) || !add_intervals(&projector, error))
        return NULL;
    return g_steal_pointer(&run);
}
