/*
 * Finds a run's phases, which are clusters of intervals that execute similar code, and chooses one interval
 * of each as its simulation point. For a recording:
 *
 *     run = project_recording(recording, NULL, PHASES_DEFAULT_SEED, error);
 *     phases = phases_find(run, PHASES_DEFAULT_MAX, 0);
 *
 * Interval i is then in phase phases->of_interval[i], and run_detail_at(run, i) has its times.
 */
#pragma once

#include "analysis/simpoint/projected_run.h"

#define PHASES_DEFAULT_MAX 30
#define PHASES_DEFAULT_SEED 1
#define PHASES_LIMIT 200

struct phase {
    uint32_t number; /* from 0, in the order of the points */
    uint32_t point;  /* the interval that stands for it */
    uint32_t warmup; /* the interval at which the point's warm-up starts, or the point if it has none */
    uint32_t intervals;
    uint64_t instructions;
};

typedef struct phases {
    const struct projected_run *run;
    uint64_t warmup; /* how many instructions of warm-up were asked for */
    uint32_t count;
    struct phase *items;
    uint32_t *of_interval; /* for each interval, the number of its phase */
} Phases;

/* The result must not outlive the run. */
struct phases *phases_find(const struct projected_run *run, uint32_t max_count, uint64_t warmup);
void phases_free(struct phases *phases);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Phases, phases_free)

/* The phase's share of the run's instructions. */
static inline double phase_weight(const struct phases *phases, const struct phase *phase)
{
    return (double)phase->instructions / (double)phases->run->instructions;
}

/* Multiplying an amount in the phase's point by this estimates the amount in the whole phase. */
static inline double phase_multiplier(const struct phases *phases, const struct phase *phase)
{
    return (double)phase->instructions / (double)run_interval_at(phases->run, phase->point)->instructions;
}
