/*
 * A run's phases, and a simulation point for each. For a recording:
 *
 *     sketch = project_recording(recording, NULL, PHASES_DEFAULT_SEED, error);
 *     phases = phases_find(sketch, PHASES_DEFAULT_MAX, 0);
 *
 * Span i is then in phase phases->of_interval[i], and run_detail_at(sketch, i) has its times.
 */
#pragma once

#include "analysis/simpoint/projected_run.h"

#define PHASES_DEFAULT_MAX 30
#define PHASES_DEFAULT_SEED 1
#define PHASES_LIMIT 200

struct phase {
    uint32_t number; /* from 0, in the order of the points */
    uint32_t point;  /* the span that stands for it */
    uint32_t warmup; /* the span at which the point's warm-up starts, or the point if it has none */
    uint32_t intervals;
    uint64_t instructions;
};

typedef struct phases {
    const struct projected_run *run;
    uint64_t warmup; /* the instructions that were asked for */
    uint32_t count;
    struct phase *items;
    uint32_t *of_interval;
} Phases;

/* It must not outlive the sketch. */
struct phases *phases_find(const struct projected_run *run, uint32_t max_count, uint64_t warmup);
void phases_free(struct phases *phases);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Phases, phases_free)

/* Its share of the run's instructions. */
static inline double phase_weight(const struct phases *phases, const struct phase *phase)
{
    return (double)phase->instructions / (double)phases->run->instructions;
}

/* What turns an amount in its point into the amount in all of it. */
static inline double phase_multiplier(const struct phases *phases, const struct phase *phase)
{
    return (double)phase->instructions / (double)run_interval_at(phases->run, phase->point)->instructions;
}
