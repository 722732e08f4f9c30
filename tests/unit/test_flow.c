/*
 * Solving flows. Random functions with random counters are run, and the solved counts must be the true ones.
 */
#include "analysis/counts/flow.h"
#include "fixture.h"

#include <string.h>

#define MAX_BLOCKS 40
#define OUTSIDE (2 * MAX_BLOCKS)
#define ARCS_PER_BLOCK (FAKE_MAX_EDGES + 1)

/* A random function, and how often its executions took each block and edge. */
struct random_function {
    GRand *random;
    uint32_t block_count;
    struct fake_block blocks[MAX_BLOCKS];
    uint64_t executions[MAX_BLOCKS];
    uint64_t taken[MAX_BLOCKS][FAKE_MAX_EDGES];
};

/* The indexes of a block's edges. Every block has the first three, and any further ones lead to blocks. */
enum {
    ENTRY,
    CROSSING,
    EXIT,
    FIRST_BRANCH
};

static uint32_t below(struct random_function *model, size_t limit)
{
    return (uint32_t)g_rand_int_range(model->random, 0, (int)limit);
}

static void make_graph(struct random_function *model)
{
    model->block_count = 1 + below(model, MAX_BLOCKS);
    for (uint32_t i = 0; i < model->block_count; i++) {
        struct fake_block *block = &model->blocks[i];

        block->edges[ENTRY].kind = i ? NOTE_EDGE_RESUME : NOTE_EDGE_CALLED;
        block->edges[CROSSING].kind = NOTE_EDGE_CROSS;
        block->edges[EXIT].kind = NOTE_EDGE_EXIT;
        block->edge_count = FIRST_BRANCH + below(model, FAKE_MAX_EDGES - FIRST_BRANCH + 1);
        for (size_t j = FIRST_BRANCH; j < block->edge_count; j++)
            block->edges[j] = (struct fake_edge){NOTE_EDGE_TAKEN, false, below(model, model->block_count)};
    }
}

static uint32_t root_of(const uint32_t *parents, uint32_t vertex)
{
    return parents[vertex] == vertex ? vertex : root_of(parents, parents[vertex]);
}

/* Kruskal's algorithm over the arcs in a random order. Now and then a needless counter splits the tree. */
static void place_counters(struct random_function *model)
{
    uint32_t parents[OUTSIDE + 1];
    uint32_t order[MAX_BLOCKS * ARCS_PER_BLOCK] = {0};
    uint32_t count = model->block_count * ARCS_PER_BLOCK;

    for (uint32_t i = 0; i <= OUTSIDE; i++)
        parents[i] = i;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = below(model, i + 1);

        order[i] = order[other];
        order[other] = i;
    }
    for (uint32_t i = 0; i < count; i++) {
        uint32_t index = order[i] / ARCS_PER_BLOCK, arc = order[i] % ARCS_PER_BLOCK;
        struct fake_block *block = &model->blocks[index];
        bool is_edge = arc < FAKE_MAX_EDGES;

        if (is_edge && arc >= block->edge_count)
            continue;

        uint32_t far = !is_edge ? 2 * index : arc < FIRST_BRANCH ? OUTSIDE : 2 * block->edges[arc].target;
        uint32_t a = root_of(parents, 2 * index + (arc >= EXIT)), b = root_of(parents, far);
        bool counted = a == b || below(model, 4) == 0;
        *(is_edge ? &block->edges[arc].counted : &block->counted) = counted;
        if (!counted)
            parents[a] = b;
    }
}

/*
 * Follows one random execution. If it `stays`, it stops in mid-flight, and the block that it was about to run
 * is returned. Otherwise it leaves the function, by an exit or by crossing to the dormant body.
 */
static uint32_t run_once(struct random_function *model, bool stays)
{
    uint32_t at = below(model, model->block_count);

    model->taken[at][below(model, 2) ? ENTRY : CROSSING]++;
    while (below(model, 20)) {
        uint32_t edge = EXIT + below(model, model->blocks[at].edge_count - EXIT);

        if (edge == EXIT && stays)
            return at;
        model->executions[at]++;
        model->taken[at][edge]++;
        if (edge == EXIT)
            return NO_BLOCK;
        at = model->blocks[at].edges[edge].target;
    }
    model->taken[at][CROSSING] -= !stays;
    return at;
}

static void read_counters(const struct random_function *model, uint64_t *counters)
{
    for (uint32_t i = 0; i < model->block_count; i++) {
        if (model->blocks[i].counted)
            *counters++ = model->executions[i];
        for (size_t j = 0; j < model->blocks[i].edge_count; j++) {
            if (model->blocks[i].edges[j].counted)
                *counters++ = model->taken[i][j];
        }
    }
}

struct flow_result {
    uint64_t calls;
    uint64_t cut_off;
};

static struct flow_result solve(const struct fake_block *blocks, size_t count, const uint64_t *counters,
                                uint64_t *executions, GError **error)
{
    struct fake_function function = {.name = "f", .blocks = blocks, .block_count = count};
    g_autoptr(Image) image = fake_image(&function, 1);
    const struct notes *notes = image_notes(image, NULL);
    g_autoptr(Flow) flow = flow_new(notes, notes->functions, error);

    if (!flow)
        return (struct flow_result){0};

    g_autofree uint64_t *values = g_new(uint64_t, flow_value_count(flow));
    memcpy(values, counters, notes->functions->counter_count * sizeof *counters);

    uint64_t cut_off = flow_solve(flow, values);
    for (uint32_t i = 0; i < count; i++)
        executions[i] = values[flow_value_of_block(flow, i)];
    return (struct flow_result){values[flow_value_of_calls(flow)], cut_off};
}

TEST(random_executions_are_recovered)
{
    for (uint32_t seed = 0; seed < 500; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct random_function model = {.random = random};
        uint64_t counters[MAX_BLOCKS * ARCS_PER_BLOCK];
        uint64_t executions[MAX_BLOCKS] = {0};

        make_graph(&model);
        place_counters(&model);
        for (int i = 0; i < 200; i++)
            run_once(&model, false);
        read_counters(&model, counters);

        struct flow_result result = solve(model.blocks, model.block_count, counters, executions, NULL);
        assert_memory_equal(executions, model.executions, sizeof executions);
        assert_int_equal(result.calls, model.taken[0][ENTRY]);
        assert_int_equal(result.cut_off, 0);
    }
}

TEST(an_execution_in_mid_flight_is_corrected)
{
    for (uint32_t seed = 0; seed < 500; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        struct random_function model = {.random = random};
        int8_t corrections[MAX_BLOCKS];

        make_graph(&model);
        place_counters(&model);
        run_once(&model, false);

        uint32_t next = run_once(&model, true);
        struct fake_function function = {
            .name = "f", .blocks = model.blocks, .block_count = model.block_count};
        g_autoptr(Image) image = fake_image(&function, 1);
        const struct notes *notes = image_notes(image, NULL);
        g_autoptr(Flow) flow = flow_new(notes, notes->functions, NULL);
        g_autofree uint64_t *values = g_new(uint64_t, flow_value_count(flow));

        read_counters(&model, values);
        flow_solve_signed(flow, values);
        flow_correct(flow, next, corrections);
        for (uint32_t i = 0; i < model.block_count; i++)
            assert_int_equal((int64_t)values[flow_value_of_block(flow, i)] + corrections[i],
                             model.executions[i]);
    }
}

TEST(a_negative_count_is_clamped_and_reported)
{
    static const struct fake_block diamond[] = {
        {.counted = true,
         .edge_count = 3,
         .edges = {{NOTE_EDGE_CALLED, false, 0}, {NOTE_EDGE_FALL, false, 1}, {NOTE_EDGE_TAKEN, false, 2}}},
        {.counted = true, .edge_count = 1, .edges = {{NOTE_EDGE_EXIT, false, 0}}},
        {.edge_count = 1, .edges = {{NOTE_EDGE_EXIT, false, 0}}},
    };
    uint64_t executions[3] = {0};
    struct flow_result result = solve(diamond, 3, (uint64_t[]){10, 13}, executions, NULL);

    assert_memory_equal(executions, ((uint64_t[]){10, 13, 0}), sizeof executions);
    assert_int_equal(result.cut_off, 3);
}

TEST(counters_that_disagree_are_reported)
{
    static const struct fake_block block = {
        .edge_count = 2, .edges = {{NOTE_EDGE_CALLED, true, 0}, {NOTE_EDGE_EXIT, true, 0}}};
    uint64_t executions = 0;

    assert_int_equal(solve(&block, 1, (uint64_t[]){5, 4}, &executions, NULL).cut_off, 1);
}

TEST(a_cycle_without_a_counter_is_an_error)
{
    static const struct fake_block block = {
        .edge_count = 3,
        .edges = {{NOTE_EDGE_CALLED, true, 0}, {NOTE_EDGE_TAKEN, false, 0}, {NOTE_EDGE_EXIT, false, 0}}};
    uint64_t executions = 0;
    GError *error = NULL;

    solve(&block, 1, (uint64_t[]){1}, &executions, &error);
    expect_error(&error, DBMBPF_ERROR_DAMAGED, "no counter");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_executions_are_recovered),
        cmocka_unit_test(an_execution_in_mid_flight_is_corrected),
        cmocka_unit_test(a_negative_count_is_clamped_and_reported),
        cmocka_unit_test(counters_that_disagree_are_reported),
        cmocka_unit_test(a_cycle_without_a_counter_is_an_error),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
