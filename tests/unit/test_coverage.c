/*
 * Checks that the 95% intervals of estimates hold the true value about that often. Seeded simulations of the
 * runtime's sampling write recordings, whose reports are compared with what was simulated.
 */
#include "analysis/join/join.h"
#include "sample.h"

#include <math.h>

#define RUNS 200
#define EVERY 20
#define BURST_CYCLES 60000
#define BURST_SHARE 0.1
/*
 * Each run stands for another program, whose twin takes between these two multiples of the original's time.
 * The model of the slowdown gives 1.045 for this code.
 */
#define FASTEST_TWIN 0.9
#define SLOWEST_TWIN 1.23

struct scenario {
    enum recording_mode mode;
    uint32_t threads;
    uint32_t executions; /* by each thread */
    bool outside_regions;
    uint64_t (*passes)(GRand *random, uint32_t thread, uint32_t execution);
};

struct simulated_set {
    struct recording_set set;
    __u64 counters[SAMPLE_COUNTERS];
};

struct simulated_run {
    const struct scenario *scenario;
    GRand *random;
    struct simulated_set sets[1 + RECORDING_SAMPLES]; /* the current thread's context, and then its groups */
    uint64_t now;
    uint64_t burst_start;
    uint32_t burst;
    double twin_slowdown;
    double truth;
};

static uint64_t uniform(GRand *random, uint32_t thread G_GNUC_UNUSED, uint32_t execution G_GNUC_UNUSED)
{
    return (uint64_t)g_rand_int_range(random, 1, 200);
}

static uint64_t periodic(GRand *random G_GNUC_UNUSED, uint32_t thread G_GNUC_UNUSED, uint32_t execution)
{
    return execution % EVERY == 0 ? 1000 : 50;
}

static uint64_t by_thread(GRand *random, uint32_t thread, uint32_t execution)
{
    return uniform(random, thread, execution) * (1 + thread % 5);
}

/* Log-normal: the largest hundredth of executions do a fifth of the work. */
static uint64_t heavy_tailed(GRand *random, uint32_t thread G_GNUC_UNUSED, uint32_t execution G_GNUC_UNUSED)
{
    double normal = sqrt(-2 * log(1 - g_rand_double(random))) * cos(2 * G_PI * g_rand_double(random));

    return 1 + (uint64_t)(40 * exp(1.5 * normal));
}

static void schedule_burst(struct simulated_run *simulation)
{
    double gap = BURST_CYCLES * (1 / BURST_SHARE - 1) * g_rand_double_range(simulation->random, 0.5, 1.5);

    simulation->burst_start += BURST_CYCLES + (uint64_t)gap;
    simulation->burst++;
}

/* Returns the set in which an execution is counted, or NULL if it is not counted. */
static struct simulated_set *choose_set(struct simulated_run *simulation, uint32_t execution)
{
    if (simulation->scenario->mode == MODE_EVERY) {
        int32_t choice = g_rand_int_range(simulation->random, 0, EVERY * RECORDING_SAMPLES);

        return execution == 0               ? simulation->sets
               : choice < RECORDING_SAMPLES ? &simulation->sets[1 + choice]
                                            : NULL;
    }
    while (simulation->now >= simulation->burst_start + BURST_CYCLES)
        schedule_burst(simulation);
    return simulation->now >= simulation->burst_start
               ? &simulation->sets[1 + simulation->burst % RECORDING_SAMPLES]
               : NULL;
}

static void execute(struct simulated_run *simulation, uint32_t thread, uint32_t execution)
{
    uint64_t passes = simulation->scenario->passes(simulation->random, thread, execution);
    struct simulated_set *context = simulation->sets, *chosen = choose_set(simulation, execution);
    double instructions = 3 + 3 * (double)passes;
    uint64_t cycles = (uint64_t)(instructions * g_rand_double_range(simulation->random, 0.8, 1.2) *
                                 (chosen ? simulation->twin_slowdown : 1));
    bool is_entry = !simulation->scenario->outside_regions;

    simulation->truth += instructions;
    simulation->now += cycles;
    (chosen ? chosen : context)->set.cycles += cycles;
    context->set.entries += is_entry;
    if (!chosen)
        return;
    *(chosen == context ? &chosen->set.counted_entries : &chosen->set.entries) += is_entry;
    chosen->counters[COUNTER_SCALE_CALLS]++;
    chosen->counters[COUNTER_SCALE_PASSES] += passes;
}

static void run_thread(struct simulated_run *simulation, struct recording_writer *writer, uint32_t thread)
{
    const struct scenario *scenario = simulation->scenario;
    uint32_t first = scenario->threads + thread * G_N_ELEMENTS(simulation->sets);
    struct recording_set context = {first, thread, thread, .region = REGION("outer")};

    if (scenario->outside_regions)
        context = (struct recording_set){.id = thread, .thread = thread};
    simulation->sets[0] = (struct simulated_set){.set = context};
    for (uint32_t k = 1; k <= RECORDING_SAMPLES; k++)
        simulation->sets[k] =
            (struct simulated_set){.set = {first + k, thread, context.id, context.region, .sample = k}};
    for (uint32_t i = 0; i < scenario->executions; i++)
        execute(simulation, thread, i);
    for (size_t i = 0; i < G_N_ELEMENTS(simulation->sets); i++) {
        const struct simulated_set *simulated = &simulation->sets[i];

        if (simulated->set.cycles || i == 0)
            recording_put_set(writer, &simulated->set, NULL);
        if (simulated->counters[COUNTER_SCALE_CALLS])
            recording_put_counters(writer, simulated->set.id, 1, simulated->counters, SAMPLE_COUNTERS);
    }
}

struct estimate_quality {
    double error; /* this and the half-width are fractions of the true value */
    double half_width;
};

static struct estimate_quality simulate(const struct scenario *scenario, uint32_t seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct simulated_run simulation = {.scenario = scenario,
                                       .random = random,
                                       .twin_slowdown =
                                           FASTEST_TWIN + (SLOWEST_TWIN - FASTEST_TWIN) * seed / RUNS};
    struct recording_info info = {.mode = scenario->mode, .every = EVERY, .burst_share = BURST_SHARE};
    struct recording_writer *writer =
        sample_start_empty(info, scenario->threads, scenario->outside_regions, false);
    struct grouping grouping = {.by[BY_PROCESS] = true};

    for (uint32_t thread = 1; thread <= scenario->threads; thread++)
        run_thread(&simulation, writer, thread);
    sample_finish(writer);

    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    g_autoptr(Join) join = join_new(recording, &grouping, NULL);
    const struct row *row = join->rows.items->pdata[0];
    return (struct estimate_quality){(double)row->total[METRIC_INSTRUCTIONS] / simulation.truth - 1,
                                     row_error(recording, row, SPREAD_INSTRUCTIONS) / simulation.truth};
}

/*
 * A very wide interval would always hold the true value, so the width is also compared with the actual
 * errors.
 */
static void expect_coverage(struct scenario scenario, double least_coverage, double most_bias)
{
    double coverage = 0, bias = 0, squares = 0, half_width = 0;

    for (uint32_t seed = 0; seed < RUNS; seed++) {
        struct estimate_quality outcome = simulate(&scenario, seed);

        coverage += (fabs(outcome.error) <= outcome.half_width) / (double)RUNS;
        bias += outcome.error / RUNS;
        squares += outcome.error * outcome.error / RUNS;
        half_width += outcome.half_width / RUNS;
    }
    print_message("covered %.1f%%, bias %+.1f%%, rms error %.1f%%, half-width %.1f%%\n", 100 * coverage,
                  100 * bias, 100 * sqrt(squares), 100 * half_width);
    assert_true(coverage >= least_coverage);
    assert_true(fabs(bias) <= most_bias);
    assert_true(half_width <= 3.5 * sqrt(squares));
}

TEST(every_with_uniform_work)
{
    expect_coverage((struct scenario){MODE_EVERY, 1, 2000, false, uniform}, 0.92, 0.01);
}

TEST(every_with_few_samples)
{
    expect_coverage((struct scenario){MODE_EVERY, 1, 250, false, uniform}, 0.92, 0.03);
}

TEST(every_with_work_of_the_same_period)
{
    expect_coverage((struct scenario){MODE_EVERY, 1, 4000, false, periodic}, 0.92, 0.03);
}

TEST(every_with_heavy_tails)
{
    expect_coverage((struct scenario){MODE_EVERY, 1, 2000, false, heavy_tailed}, 0.92, 0.04);
}

TEST(every_with_many_unlike_short_threads)
{
    expect_coverage((struct scenario){MODE_EVERY, 100, 20, false, by_thread}, 0.92, 0.02);
}

TEST(every_with_many_unlike_long_threads)
{
    expect_coverage((struct scenario){MODE_EVERY, 24, 800, false, by_thread}, 0.92, 0.01);
}

TEST(bursts_with_uniform_work)
{
    expect_coverage((struct scenario){MODE_SAMPLED, 1, 40000, false, uniform}, 0.92, 0.01);
}

TEST(bursts_with_heavy_tails)
{
    expect_coverage((struct scenario){MODE_SAMPLED, 2, 20000, false, heavy_tailed}, 0.92, 0.02);
}

TEST(bursts_outside_regions)
{
    expect_coverage((struct scenario){MODE_SAMPLED, 1, 40000, true, periodic}, 0.92, 0.08);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_with_uniform_work),
        SCRATCH_TEST(every_with_few_samples),
        SCRATCH_TEST(every_with_work_of_the_same_period),
        SCRATCH_TEST(every_with_heavy_tails),
        SCRATCH_TEST(every_with_many_unlike_short_threads),
        SCRATCH_TEST(every_with_many_unlike_long_threads),
        SCRATCH_TEST(bursts_with_uniform_work),
        SCRATCH_TEST(bursts_with_heavy_tails),
        SCRATCH_TEST(bursts_outside_regions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
