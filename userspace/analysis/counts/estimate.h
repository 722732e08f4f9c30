/*
 * The statistics of a sample, which docs/sampling.md explains. Every estimate is linear in the counters of
 * the sample's groups, so all that is decided here is weights.
 */
#pragma once

#include "recording/records.h"

/* What is carried from counters to rows for each figure. */
enum lane {
    LANE_ESTIMATE, /* of what was not counted */
    LANE_MODEL,    /* the error that the groups' differences do not show */
    LANE_GUESS,    /* the part of the estimate whose error cannot be told */
    LANE_RESIDUAL, /* one for each group, scaled so that the root of their squares is a half-width */
    LANE_COUNT = LANE_RESIDUAL + RECORDING_SAMPLES,
};

struct lanes {
    double of[LANE_COUNT];
};

static inline void lanes_add(struct lanes *restrict sum, const struct lanes *restrict lanes, double factor)
{
    for (int i = 0; i < LANE_COUNT; i++)
        sum->of[i] += factor * lanes->of[i];
}

static inline struct lanes lanes_multiply(struct lanes a, const struct lanes *b)
{
    for (int i = 0; i < LANE_COUNT; i++)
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
struct evidence {
    double counted[MEASURE_COUNT][RECORDING_SAMPLES]; /* in each group */
    double uncounted[MEASURE_COUNT];
    double twin_cycles;   /* slowdown_cycles() of all groups */
    double twin_doubt;    /* and slowdown_doubt() */
    double chance_cycles; /* see slowdown_chance() */
    double retired_ticks; /* those behind uncounted[MEASURE_RETIRED] */
    double unseen;        /* evidence_unseen() of the whole context; not summed */
    bool inherited;
};

struct estimator {
    enum measure measure;
    double counted;
    double uncounted;
    double correction; /* for the twin's slowdown */
    double model_error;
    bool is_guess;
    struct lanes weights[RECORDING_SAMPLES]; /* of each group's counters */
};

void evidence_add(struct evidence *sum, const struct evidence *evidence);
double evidence_counted(const struct evidence *evidence, enum measure measure);
/* The relative error of a ratio by entries that is due to executions unlike any in the sample. */
double evidence_unseen(const struct evidence *evidence);
/* Whether there is enough of it to need no other thread's. */
bool evidence_stands_alone(const struct evidence *evidence, enum recording_mode mode);

/* False if there is nothing to scale. */
bool estimator_by_entries(const struct evidence *evidence, struct estimator *estimator);
bool estimator_for_bursts(const struct evidence *evidence, struct estimator *estimator);

/* The factor on the weighted counters, for a row that is to have `uncounted` of the estimator's measure. */
struct lanes estimator_scale(const struct estimator *estimator, double uncounted);

/* The half-width of a count of independent events, relative to it. */
double poisson_error(double count);

/* The errors that a row has gathered in one figure. */
struct spread {
    struct lanes lanes;
    double squares; /* of half-widths that are independent of all else */
};

/* Of the 95% interval around `total`. Negative if it is not known. */
double spread_half_width(const struct spread *spread, double total);
