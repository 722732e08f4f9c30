#include "analysis/simpoint/project_recording.h"

struct block_history {
    uint64_t executions; /* in the intervals so far */
    uint64_t latest;     /* in the last interval that it ran in, */
    uint32_t next_span;  /* which is the one before this */
    bool shared;         /* it also ran outside the region, so its count is not the simulator's */
};

struct walk {
    struct projected_run *run;
    struct vectors *vectors;
    struct block_history *blocks; /* by id */
    uint32_t next_id;             /* of the interval before */
    uint32_t closing_id;          /* its last execution so far stands for the end of the run */
};

static const struct function *function_of(const struct walk *walk, uint32_t id)
{
    const struct vector_block *block = vectors_block(walk->vectors, id);

    return &block->module->notes->functions[block->block->function];
}

/* A function's blocks have consecutive ids. */
static const char *hottest_function(const struct walk *walk, const struct interval *interval)
{
    const struct function *current = function_of(walk, interval->entries[0].id);
    const char *hottest = "";
    uint64_t sum = 0, most = 0;

    for (uint32_t i = 0; i < interval->entry_count; i++) {
        const struct function *function = function_of(walk, interval->entries[i].id);

        sum = (function == current ? sum : 0) + interval->entries[i].instructions;
        current = function;
        if (sum > most) {
            most = sum;
            hottest = function->name;
        }
    }
    return hottest;
}

static struct address_marker marker_at(const struct walk *walk, uint32_t id, uint64_t count, bool exact)
{
    const struct vector_block *block = vectors_block(walk->vectors, id);

    return (struct address_marker){block->module, block->block->code.start, count,
                                   exact && walk->run->threads == 1, walk->blocks[id].shared};
}

/* A block that runs often on both sides of a boundary runs soon after it. Failing that, the busiest. */
static uint32_t busiest_block(const struct walk *walk, const struct interval *interval, bool on_both_sides)
{
    uint32_t span = walk->run->details->len, best_id = interval->entries[0].id;
    double best = 0;

    for (uint32_t i = 0; i < interval->entry_count; i++) {
        const struct vector_entry *entry = &interval->entries[i];
        const struct block_history *history = &walk->blocks[entry->id];
        uint64_t before = on_both_sides && history->next_span == span ? history->latest : 0;
        double merit = (double)MIN(before, entry->executions) + (double)entry->executions * 0x1p-64;

        merit *= history->shared ? 0x1p-128 : 1;
        if (merit > best) {
            best = merit;
            best_id = entry->id;
        }
    }
    return best_id;
}

static uint32_t entry_of_main(const struct walk *walk, const struct interval *interval)
{
    for (uint32_t i = 0; i < interval->entry_count; i++) {
        uint32_t id = interval->entries[i].id;

        /* The first of its blocks that ran and has instructions. */
        if (g_str_equal(function_of(walk, id)->name, "main"))
            return id;
    }
    return 0;
}

static struct address_marker find_start(struct walk *walk, const struct interval *interval)
{
    bool exact = walk->next_id && !walk->blocks[walk->next_id].shared;
    uint32_t id = exact ? walk->next_id : walk->run->details->len ? 0 : entry_of_main(walk, interval);

    /* Another block's last execution might come before a start that is itself late. */
    walk->closing_id = busiest_block(walk, interval, !id);
    id = id ? id : walk->closing_id;
    return marker_at(walk, id, walk->blocks[id].executions + 1, exact);
}

static bool add_interval(struct walk *walk, const struct interval *interval, GError **error)
{
    struct projected_run *run = walk->run;
    struct interval_detail detail = {interval->start_ns,
                                     interval->end_ns,
                                     hottest_function(walk, interval),
                                     find_start(walk, interval),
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
        struct block_history *history = &walk->blocks[entry->id];

        projection_add(projection, run->seed, entry->id, scale * (float)entry->instructions);
        history->executions += entry->executions;
        history->latest = entry->executions;
        history->next_span = run->intervals->len;
    }
    for (int metric = 0; metric < METRIC_COUNT; metric++)
        run->metrics[metric] += detail.metrics[metric] = interval->metrics[metric];
    g_array_append_val(run->details, detail);
    if (!interval->by_clock && !run->by_ticks) {
        run->by_ticks = true;
        run->lacks_clock = vectors_lack_clock(run->recording);
    }
    walk->next_id = interval->next_id;
    return true;
}

static bool find_shared_blocks(struct walk *walk, GError **error)
{
    g_autoptr(Vectors) all = vectors_open(walk->run->recording, &(struct vector_selection){0}, error);
    g_autoptr(GHashTable) executions = g_hash_table_new(NULL, NULL);

    if (!all)
        return false;
    for (uint32_t id = 1; id <= vectors_block_count(all); id++) {
        const struct vector_block *block = vectors_block(all, id);

        g_hash_table_insert(executions, (void *)block->block, GSIZE_TO_POINTER(block->executions));
    }
    for (uint32_t id = 1; id <= vectors_block_count(walk->vectors); id++) {
        const struct vector_block *block = vectors_block(walk->vectors, id);

        walk->blocks[id].shared =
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

/* A lone thread keeps its own intervals, which are those of its .bb file. */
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

static bool add_intervals(struct walk *walk, GError **error)
{
    GError *failure = NULL;
    const struct interval *interval;

    while ((interval = vectors_next(walk->vectors, &failure))) {
        if (!add_interval(walk, interval, error))
            return false;
    }
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    if (!walk->closing_id)
        return fail(error, DBMBPF_ERROR_NOT_FOUND,
                    "%s: nothing was counted%s, so there are no phases; see dbmbpf report",
                    walk->run->recording->path, walk->run->region ? " in that region" : "");
    walk->run->end = marker_at(walk, walk->closing_id, walk->blocks[walk->closing_id].executions, false);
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
    struct walk walk = {.run = run, .vectors = vectors, .blocks = blocks};
    if ((region && !find_shared_blocks(&walk, error)) || !add_intervals(&walk, error))
        return NULL;
    return g_steal_pointer(&run);
}
