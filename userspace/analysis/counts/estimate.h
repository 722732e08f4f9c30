/*
 * The statistics of a sample, which docs/sampling.md explains. Every estimate is linear in the counters of
 * the sample's groups, so all that is decided here is weights.
 */
#pragma once

#include "recording/records.h"

/* What is carried from counters to rows for each figure. */
enum component {
    COMPONENT_ESTIMATE,    /* of what was not counted */
    COMPONENT_MODEL_ERROR, /* the error that the groups' differences do not show */
    COMPONENT_GUESS,       /* the part of the estimate whose error cannot be told */
    COMPONENT_RESIDUAL,    /* one for each group, scaled so that the root of their squares is a half-width */
    COMPONENT_COUNT = COMPONENT_RESIDUAL + RECORDING_SAMPLES,
};

struct components {
    double of[COMPONENT_COUNT];
};

static inline void components_add(struct components *restrict sum,
                                  const struct components *restrict components, double factor)
{
    for (int i = 0; i < COMPONENT_COUNT; i++)
        sum->of[i] += factor * components->of[i];
}

static inline struct components components_multiply(struct components a, const struct components *b)
{
    for (int i = 0; i < COMPONENT_COUNT; i++)
        a.of[i] *= b->of[i];
    return a;
}

/* Ways to say how much ran, of which one is chosen to scale by. */
enum measure {
    MEASURE_ENTRIES,
    MEASURE_RETIRED, /* instructions as a processor counts them */
    MEASURE_CYCLES,
    MEASURE_SHARE, /* of the recording's time, which is the same for every group */
    MEASURE_COUNT,
};

/* What is known of some sets of one context. */
struct sample_totals {
    double counted[MEASURE_COUNT][RECORDING_SAMPLES]; /* in each group */
    double uncounted[MEASURE_COUNT];
    double twin_cycles;       /* slowdown_cycles() of all groups */
    double twin_cycles_error; /* and slowdown_error() */
    double chance_cycles;     /* see slowdown_chance() */
    double retired_ticks;     /* those behind uncounted[MEASURE_RETIRED] */
    double unseen;            /* sample_totals_unseen() of the whole context; not summed */
    bool inherited;
};

struct estimator {
    enum measure measure;
    double counted;
    double uncounted;
    double correction; /* for the twin's slowdown */
    double model_error;
    bool is_guess;
    struct components weights[RECORDING_SAMPLES]; /* of each group's counters */
};

void sample_totals_add(struct sample_totals *sum, const struct sample_totals *totals);
double sample_totals_counted(const struct sample_totals *totals, enum measure measure);
/* The relative error of a ratio by entries that is due to executions unlike any in the sample. */
double sample_totals_unseen(const struct sample_totals *totals);
/* Whether there is enough of it to need no other thread's. */
bool sample_totals_suffice(const struct sample_totals *totals, enum recording_mode mode);

/* False if there is nothing to scale. */
bool estimator_by_entries(const struct sample_totals *totals, struct estimator *estimator);
bool estimator_for_bursts(const struct sample_totals *totals, struct estimator *estimator);

/* The factor on the weighted counters, for a row that is to have `uncounted` of the estimator's measure. */
struct components estimator_scale(const struct estimator *estimator, double uncounted);

/* The half-width of a count of independent events, relative to it. */
double poisson_error(double count);

/* The errors that a row has gathered in one figure. */
struct spread {
    struct components components;
    double squares; /* of half-widths that are independent of all else */
};

/* Of the 95% interval around `total`. Negative if it is not known. */
double spread_half_width(const struct spread *spread, double total);
