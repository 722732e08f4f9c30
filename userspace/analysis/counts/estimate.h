/*
 * The statistics that scale a sample up to the whole. docs/sampling.md gives the formulas.
 *
 * With `--every` or in sampled mode, only part of what ran was counted. Each context spreads what it does
 * count over RECORDING_SAMPLES *groups* of counters. Some *measure*, such as entries or cycles, is known both
 * for the groups and for the uncounted rest, and the estimate is a ratio:
 *
 *     what was not counted = the groups' counts * uncounted measure / counted measure
 *
 * The error comes from how much the groups disagree. A group's *residual* is its count less the count that
 * its part of the measure would predict.
 *
 * Both the estimate and each residual are weighted sums of the groups' counters, and solving a flow and
 * multiplying by a mix are linear too. So the weights can be applied to the raw counters, once, and every row
 * gets its estimate and its error by the same route as an exact count. What travels that route is a `struct
 * components` in place of each number:
 *
 * 1. sample_weights.h sums each context's measures in a `struct sample_totals`.
 * 2. An estimator chooses the measure, and gives each group's weights and a scale for the result.
 * 3. analysis/join/join_estimates.h takes the weighted counters through the flow and the plan.
 * 4. Each row sums what it gets in a `struct spread`, and spread_half_width() makes that an interval.
 *
 * This file does only the arithmetic of steps 2 and 4, and never sees a counter.
 */
#pragma once

#include "recording/records.h"

/* The numbers that stand for one count in an estimate. */
enum component {
    COMPONENT_ESTIMATE, /* the estimate of what was not counted */
    /* The half-width of errors that all groups share, so that no residual shows them. */
    COMPONENT_MODEL_ERROR,
    COMPONENT_GUESS, /* the part of the estimate that is a guess, and counts as error in full */
    /* The groups' residuals follow, scaled so that the root of the sum of their squares is a half-width. */
    COMPONENT_RESIDUAL,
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

/* Multiplies each component by its counterpart. */
static inline struct components components_multiply(struct components a, const struct components *b)
{
    for (int i = 0; i < COMPONENT_COUNT; i++)
        a.of[i] *= b->of[i];
    return a;
}

/* Ways to say how much ran. An estimator scales by one of them. */
enum measure {
    MEASURE_ENTRIES, /* into the region */
    MEASURE_RETIRED, /* instructions as a processor counts them */
    MEASURE_CYCLES,  /* of the time stamp counter */
    MEASURE_SHARE, /* the share of the recording's time that bursts covered, taken as equal for all groups */
    MEASURE_COUNT,
};

/* How much was and was not counted, in one set or in several that are estimated together. */
struct sample_totals {
    double counted[MEASURE_COUNT][RECORDING_SAMPLES]; /* in each group */
    double uncounted[MEASURE_COUNT];
    double twin_cycles;       /* the sum of slowdown_cycles() over the groups */
    double twin_cycles_error; /* the sum of slowdown_error() */
    double chance_cycles;     /* the sum of slowdown_chance() times each group's cycles */
    double retired_ticks;     /* the number of ticks that uncounted[MEASURE_RETIRED] comes from */
    /* What sample_totals_unseen() gives for all sets like these. sample_totals_add() leaves it alone. */
    double unseen;
    bool inherited; /* the regions were inherited, so their entries do not measure the work */
};

/* How to scale one sample. */
struct estimator {
    enum measure measure;
    double counted;     /* how much of the measure the groups hold */
    double uncounted;   /* how much of it went uncounted */
    double correction;  /* a factor on the uncounted measure, for the twins' slowdown */
    double model_error; /* as a fraction of the estimate */
    bool is_guess;      /* the sample is too small to tell its own error */
    struct components weights[RECORDING_SAMPLES]; /* what each group's counters are multiplied by */
};

void sample_totals_add(struct sample_totals *sum, const struct sample_totals *totals);
/* Returns the sum of a measure over the groups. */
double sample_totals_counted(const struct sample_totals *totals, enum measure measure);
/*
 * Returns the relative error that an estimate by entries has because the sample may have missed a rare kind
 * of execution.
 */
double sample_totals_unseen(const struct sample_totals *totals);
/* Whether a set's sample is large enough to be scaled alone, and not pooled with other threads'. */
bool sample_totals_suffice(const struct sample_totals *totals, enum recording_mode mode);

/*
 * These fill in an estimator, and return false if the sample is empty. The first scales by entries, as
 * `--every` does. The second, for sampled mode, chooses the best measure that is available.
 */
bool estimator_by_entries(const struct sample_totals *totals, struct estimator *estimator);
bool estimator_for_bursts(const struct sample_totals *totals, struct estimator *estimator);

/*
 * Returns what the sum of the weighted counters is multiplied by, to stand for `uncounted` of the estimator's
 * measure. That is all of estimator->uncounted, or one row's part of it.
 */
struct components estimator_scale(const struct estimator *estimator, double uncounted);

/* Returns the half-width of the 95% interval of a count of independent events, relative to the count. */
double poisson_error(double count);

/* What a row has summed towards the error of one of its metrics. */
struct spread {
    struct components components;
    double squares; /* the sum of the squares of half-widths that are independent of all others */
};

/* Returns the half-width of the 95% interval around `total`, or a negative number if it is not known. */
double spread_half_width(const struct spread *spread, double total);
