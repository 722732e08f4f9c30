/*
 * The simulator on the files in tests/traces, which need neither a compiler nor a collector. They have the
 * format that `dbmbpf trace` prints, with two more kinds of comment: cache options, before the first
 * instruction, and "expect REGION NAME=NUMBER...", which checks the results up to that line.
 */
#include "analysis/cachesim/simulation.h"
#include "analysis/trace/batch_queue.h"
#include "fixture.h"

#define MAX_REFERENCES 4

static const char *const count_names[CACHE_COUNTS + 1] = {
    "instructions", "loads",      "stores",          "copied_lines",     "l1d_misses", "l2_misses",
    "llc_misses",   "l1i_misses", "l2_fetch_misses", "llc_fetch_misses", "tlb_misses", "invalidations",
    "dram_writes",  "lines"};

/* Each instruction of a file is a subblock of its own. */
struct played_instruction {
    struct key key;
    struct subblock subblock;
    struct fetch fetch;
    struct reference references[MAX_REFERENCES];
};

struct player {
    struct cache_options options;
    struct cache_simulation *simulation;
    struct keyed_list instructions;
    struct reference_batch batch;
    struct played_instruction *current;
    uint64_t words[2 * MAX_REFERENCES];
    uint32_t word_count;
};

static uint64_t number(const char *text)
{
    return g_ascii_strtoull(text, NULL, 0);
}

static void play_current(struct player *player)
{
    if (!player->current)
        return;
    if (!player->simulation) {
        struct cache_config model;

        assert_true(cache_config_parse(&player->options, &model, NULL));
        player->simulation = simulation_new(&model, &(struct grouping){0});
    }

    struct trace_step step = {&player->current->subblock, 0};
    player->batch.steps = &step;
    player->batch.step_count = 1;
    player->batch.words = player->words;
    player->batch.subblock_count = player->instructions.items->len;
    assert_true(simulation_take(player->simulation, &player->batch, NULL));
    player->batch.gap = TRACE_UNBROKEN;
    player->batch.steps = NULL;
    player->current = NULL;
}

static void take_fetch(struct player *player, char **words)
{
    struct played_instruction *instruction = keyed_list_get(&player->instructions, KEY(number(words[1])));
    uint32_t index =
        instruction->fetch.length ? instruction->subblock.index : player->instructions.items->len - 1;

    instruction->fetch =
        (struct fetch){number(words[1]), number(words[2]), *words[0] == 'N' ? METRIC_NOP : METRIC_NONE};
    instruction->subblock = (struct subblock){.address = instruction->fetch.address,
                                              .size = instruction->fetch.length,
                                              .fetch_count = 1,
                                              .is_plain = true,
                                              .index = index,
                                              .references = instruction->references,
                                              .fetches = &instruction->fetch};
    player->current = instruction;
    player->word_count = 0;
}

static void take_access(struct player *player, char **words)
{
    struct played_instruction *instruction = player->current;
    bool copies = strchr("RW", *words[0]), writes = strchr("SW", *words[0]);
    struct reference reference = {
        .fetch = &instruction->fetch,
        .bytes = copies ? 1 : number(words[2]),
        .shape = copies     ? SHAPE_COPIED
                 : words[3] ? SHAPE_REPEATED
                            : SHAPE_SINGLE,
        .reads = !writes,
        .writes = writes,
        .is_unknown = *words[1] == '?',
    };

    instruction->references[instruction->subblock.reference_count++] = reference;
    instruction->subblock.is_plain &= reference.shape == SHAPE_SINGLE && !reference.is_unknown;
    player->words[player->word_count++] = number(words[1]);
    if (reference.shape != SHAPE_SINGLE)
        player->words[player->word_count++] = number(words[copies ? 2 : 3]);
}

static void expect_counts(struct player *player, const char *region, char **pairs)
{
    const GPtrArray *results = player->simulation->results.items;
    const struct cache_stats *stats = &player->simulation->warm_up;

    simulation_finish(player->simulation);
    for (guint i = 0; i < results->len; i++) {
        const struct located_stats *result = results->pdata[i];

        stats = result->slot == g_quark_from_string(region) ? &result->stats : stats;
    }
    for (; *pairs; pairs++) {
        g_auto(GStrv) pair = g_strsplit(*pairs, "=", 2);
        int count = 0;

        while (count < CACHE_COUNTS && !g_str_equal(count_names[count], pair[0]))
            count++;
        assert_string_equal(count_names[count], pair[0]);

        uint64_t found = count < CACHE_COUNTS ? stats->counts[count] : stats->working_set.lines;
        if (found != number(pair[1]))
            fail_msg("%s has %lu, not %s", region, found, *pairs);
    }
}

static void take_remark(struct player *player, char **words)
{
    for (enum cache_level level = 0; level < LEVEL_COUNT; level++) {
        if (g_str_equal(words[0], cache_level_name(level)))
            player->options.levels[level] = g_strdup(words[1]);
    }
    if (g_str_equal(words[0], "warm-up"))
        player->options.warm_up = g_strdup(words[1]);
    if (g_str_equal(words[0], "thread")) {
        player->batch.process = number(words[1]);
        player->batch.stream = number(words[2]);
    }
    if (g_str_equal(words[0], "region"))
        player->batch.slot = g_quark_from_string(words[1]);
    if (g_str_equal(words[0], "gap"))
        player->batch.gap = *words[1] == 'r'   ? TRACE_AFTER_REGION
                            : *words[1] == 'w' ? TRACE_AFTER_WINDOW
                                               : TRACE_AFTER_LOSS;
    if (g_str_equal(words[0], "expect"))
        expect_counts(player, words[1], words + 2);
}

static void play(void **state)
{
    g_autofree char *path = g_build_filename(TRACES, *state, NULL);
    g_autofree char *text = NULL;
    struct player player = {.instructions = keyed_list_new(sizeof(struct played_instruction), g_free)};

    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(g_strstrip(text), "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) words = g_strsplit(*line, " ", -1);

        if (strchr("LSRW", **line) && player.current) {
            take_access(&player, words);
            continue;
        }
        play_current(&player);
        if (**line == '#')
            take_remark(&player, words + 1);
        else
            take_fetch(&player, words);
    }
    simulation_free(player.simulation);
    keyed_list_clear(&player.instructions);
    cache_options_clear(&player.options);
}

#define BATCHES 2000
#define BATCH_WORDS 1000

static const struct fetch copy_call = {0x1000, 5, METRIC_CALL};
static const struct subblock copy = {
    .address = 0x1000,
    .size = 5,
    .fetch_count = 1,
    .reference_count = 1,
    .fetches = &copy_call,
    .references =
        &(const struct reference){.fetch = &copy_call, .bytes = 1, .shape = SHAPE_COPIED, .writes = true}};

/*
 * Sends far more batches than the queue holds. Each writes one new line, except that batch number `too_long`
 * has a range that fails the simulation.
 */
static void send_batches(uint64_t too_long, uint64_t expected_lines)
{
    struct cache_config model;
    g_autoptr(GError) error = NULL;
    uint64_t words[BATCH_WORDS] = {0};
    struct reference_batch batch = {.step_count = 1,
                                    .word_count = BATCH_WORDS,
                                    .steps = &(struct trace_step){&copy, 0},
                                    .words = words,
                                    .subblock_count = 1};

    cache_config_parse(&(struct cache_options){0}, &model, NULL);

    g_autoptr(CacheSimulation) simulation = simulation_new(&model, &(struct grouping){0});
    struct batch_queue *queue = batch_queue_new(simulation_take, simulation);
    for (uint64_t i = 0; i < BATCHES && !error; i++) {
        words[0] = i * model.line;
        words[1] = i == too_long ? SIMULATION_MAX_RANGE + 1 : model.line;
        batch_queue_take(queue, &batch, &error);
    }
    if (!error)
        batch_queue_finish(queue, &error);
    batch_queue_free(queue);
    assert_int_equal(g_error_matches(error, DBMBPF_ERROR, DBMBPF_ERROR_LIMIT), too_long < BATCHES);
    assert_int_equal(((struct located_stats *)simulation->results.items->pdata[0])->stats.working_set.lines,
                     expected_lines);
}

static void the_batch_queue_delivers_all_until_a_failure(void **state G_GNUC_UNUSED)
{
    send_batches(BATCHES, BATCHES);
    send_batches(100, 100);
    send_batches(BATCHES - 1, BATCHES - 1);
}

#define TRACE(file)                                                                                          \
    {                                                                                                        \
        .name = (file), .test_func = play, .initial_state = (file)                                           \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {TRACE("conflicts.txt"), TRACE("ranges.txt"), TRACE("sharing.txt"),
                                       TRACE("gaps.txt"),
                                       cmocka_unit_test(the_batch_queue_delivers_all_until_a_failure)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
