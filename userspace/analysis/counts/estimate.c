#include "analysis/counts/estimate.h"

#include <math.h>
#include <stddef.h>

#define GROUPS RECORDING_SAMPLES
/* A sample with fewer entries, or with fewer groups that hold anything, is not relied on alone. */
#define ENOUGH_ENTRIES 16
/* An execution of fewer instructions fits in a burst many times, however long it waits for a processor. */
#define SHORT_EXECUTION 100000
#define ENOUGH_GROUPS 4
/* The half-width of a 95% interval, in standard deviations. */
#define NORMAL_95 1.96

/* The modelled slowdown is capped at this share of the dormant body's time. */
#define MAX_SLOWDOWN 0.3
/* Its error is never less than this share. */
#define LEAST_SLOWDOWN_ERROR 0.03

/*
 * An estimate by cycles is given up if it differs from the estimate by the share of time in bursts by more
 * than this factor, after allowing for chance.
 */
#define MAX_DISAGREEMENT 1.5
/* The rule of three: a kind of execution that a sample of N missed may still make up 3 in N. */
#define UNSEEN 3
/* If more than this share of a figure is guessed, its error counts as unknown. */
#define MAX_GUESSED 0.25

/* Student's t for a 95% interval, by degrees of freedom. */
static const double student_95[GROUPS] = {0, 12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365};

void sample_totals_add(struct sample_totals *sum, const struct sample_totals *totals)
{
    for (int measure = 0; measure < MEASURE_COUNT; measure++) {
        sum->uncounted[measure] += totals->uncounted[measure];
        for (int k = 0; k < GROUPS; k++)
            sum->counted[measure][k] += totals->counted[measure][k];
    }
    sum->twin_cycles += totals->twin_cycles;
    sum->twin_cycles_error += totals->twin_cycles_error;
    sum->chance_cycles += totals->chance_cycles;
    sum->retired_ticks += totals->retired_ticks;
    sum->inherited |= totals->inherited;
}

double sample_totals_counted(const struct sample_totals *totals, enum measure measure)
{
    double sum = 0;

    for (int k = 0; k < GROUPS; k++)
        sum += totals->counted[measure][k];
    return sum;
}

/* Counts the groups that hold anything. */
static int count_groups(const double *amounts)
{
    int groups = 0;

    for (int k = 0; k < GROUPS; k++)
        groups += amounts[k] > 0;
    return groups;
}

bool sample_totals_suffice(const struct sample_totals *totals, enum recording_mode mode)
{
    if (mode == MODE_EVERY && sample_totals_counted(totals, MEASURE_ENTRIES) < ENOUGH_ENTRIES)
        return false;
    return count_groups(totals->counted[mode == MODE_EVERY ? MEASURE_ENTRIES : MEASURE_RETIRED]) >=
           ENOUGH_GROUPS;
}

/* Returns Student's t. Groups of unequal size have the degrees of freedom of fewer groups of equal size. */
static double student_for(const double *sizes, double total)
{
    double squares = 0;

    for (int k = 0; k < GROUPS; k++)
        squares += sizes[k] / total * sizes[k] / total;
    return student_95[(int)fmin(fmax(round(1 / squares) - 1, 1), GROUPS - 1)];
}

/*
 * Sets the weights. Group j's residual is its own count less its share of all groups' counts, so group k
 * enters that residual with the weight (j == k) - share. A large group pulls the ratio towards itself, which
 * makes its residual too small; dividing by sqrt(1 - share) makes up for that.
 */
static void weigh_groups(struct estimator *estimator, const double *sizes)
{
    double student = student_for(sizes, estimator->counted);

    for (int k = 0; k < GROUPS; k++) {
        double *weights = estimator->weights[k].of;

        weights[COMPONENT_ESTIMATE] = weights[COMPONENT_MODEL_ERROR] = weights[COMPONENT_GUESS] = 1;
        for (int j = 0; j < GROUPS; j++) {
            double share = sizes[j] / estimator->counted;

            weights[COMPONENT_RESIDUAL + j] = share < 1 ? student * ((j == k) - share) / sqrt(1 - share) : 0;
        }
    }
}

/* Fills in a plain ratio estimator by `measure`. Returns false if the groups hold none of that measure. */
static bool start_ratio(const struct sample_totals *totals, enum measure measure, struct estimator *estimator)
{
    *estimator = (struct estimator){
        .measure = measure,
        .counted = sample_totals_counted(totals, measure),
        .uncounted = totals->uncounted[measure],
        .correction = 1,
        .is_guess = count_groups(totals->counted[measure]) < 2,
    };
    if (estimator->counted <= 0)
        return false;
    weigh_groups(estimator, totals->counted[measure]);
    return true;
}

/* Returns how much the groups' instructions disagree under this estimator, as a relative half-width. */
static double relative_spread(const struct estimator *estimator, const struct sample_totals *totals)
{
    double work = sample_totals_counted(totals, MEASURE_RETIRED);
    struct spread spread = {0};

    for (int k = 0; k < GROUPS; k++)
        components_add(&spread.components, &estimator->weights[k], totals->counted[MEASURE_RETIRED][k]);
    spread.components.of[COMPONENT_MODEL_ERROR] = spread.components.of[COMPONENT_GUESS] = 0;
    return work > 0 ? spread_half_width(&spread, work) / work : 0;
}

/* Returns the figure by which estimators are compared. */
static double relative_error(const struct estimator *estimator, const struct sample_totals *totals)
{
    return estimator->is_guess ? INFINITY : hypot(relative_spread(estimator, totals), estimator->model_error);
}

/*
 * Returns `cycles` as a share of the time that the counted work would have taken in the dormant bodies, but
 * no more than MAX_SLOWDOWN.
 */
static double share_of_dormant_time(const struct sample_totals *totals, double cycles)
{
    double dormant = sample_totals_counted(totals, MEASURE_CYCLES) - totals->twin_cycles;

    return cycles > 0 ? cycles / fmax(dormant, cycles / MAX_SLOWDOWN) : 0;
}

static double slowdown(const struct sample_totals *totals)
{
    return share_of_dormant_time(totals, totals->twin_cycles);
}

static void allow_for_slowdown(struct estimator *estimator, const struct sample_totals *totals)
{
    estimator->correction = 1 + slowdown(totals);
    estimator->model_error =
        hypot(LEAST_SLOWDOWN_ERROR + share_of_dormant_time(totals, totals->twin_cycles_error),
              share_of_dormant_time(totals, totals->chance_cycles));
}

/*
 * Returns how many times as long an uncounted execution took as a counted one. To be cautious, it allows for
 * only half of the twins' modelled slowdown.
 */
static double time_ratio(const struct sample_totals *totals)
{
    double counted = sample_totals_counted(totals, MEASURE_CYCLES) * totals->uncounted[MEASURE_ENTRIES];
    double uncounted = totals->uncounted[MEASURE_CYCLES] * sample_totals_counted(totals, MEASURE_ENTRIES);

    return counted > 0 ? uncounted / counted * (1 + slowdown(totals) / 2) : 1;
}

/*
 * A sample that missed the rare long executions is too low, and its groups agree well, so the residuals give
 * no warning. The time of the missed executions was measured, though, so longer uncounted executions are
 * taken as an error. Time also varies for reasons other than work, so that error is capped at the sample's
 * own.
 */
double sample_totals_unseen(const struct sample_totals *totals)
{
    struct estimator estimator;

    if (!start_ratio(totals, MEASURE_ENTRIES, &estimator))
        return 0;

    double missed = totals->inherited ? 0 : time_ratio(totals) - 1;
    return fmax(fmin(missed, relative_spread(&estimator, totals)), UNSEEN / estimator.counted);
}

bool estimator_by_entries(const struct sample_totals *totals, struct estimator *estimator)
{
    bool found = start_ratio(totals, MEASURE_ENTRIES, estimator);

    estimator->model_error = totals->unseen;
    return found;
}

/* Entries are a poor measure if there are few of them and the executions go on long after their bursts. */
static bool by_entries_in_bursts(const struct sample_totals *totals, struct estimator *estimator)
{
    return !totals->inherited && estimator_by_entries(totals, estimator) &&
           (estimator->counted >= ENOUGH_ENTRIES || time_ratio(totals) < 2 ||
            sample_totals_counted(totals, MEASURE_RETIRED) < SHORT_EXECUTION * estimator->counted);
}

double poisson_error(double count)
{
    return NORMAL_95 / sqrt(count);
}

static bool by_retired(const struct sample_totals *totals, struct estimator *estimator)
{
    if (totals->retired_ticks <= 0 || !start_ratio(totals, MEASURE_RETIRED, estimator))
        return false;
    estimator->model_error = poisson_error(totals->retired_ticks);
    return true;
}

/*
 * Scales by the share of the recording's time that bursts covered. Every group had an equal part of that
 * time, whatever the thread did in it.
 */
static bool by_share(const struct sample_totals *totals, struct estimator *estimator)
{
    struct sample_totals even = *totals;

    for (int k = 0; k < GROUPS; k++)
        even.counted[MEASURE_SHARE][k] = sample_totals_counted(totals, MEASURE_SHARE) / GROUPS;
    if (even.uncounted[MEASURE_SHARE] <= 0 || !start_ratio(&even, MEASURE_SHARE, estimator))
        return false;
    allow_for_slowdown(estimator, totals);
    return true;
}

static double factor_of(const struct estimator *estimator)
{
    return estimator->uncounted / estimator->counted;
}

/*
 * Scales by cycles, unless they look wrong. A sleeping thread notices neither the start nor the end of a
 * burst, so one long sleep puts all its cycles on one side of the ratio. The factor is then far from the one
 * that by_share() gives, which is rougher but is not affected by sleep, and that one is used instead. A
 * smaller disagreement is added to the error.
 */
static bool by_time(const struct sample_totals *totals, struct estimator *estimator)
{
    struct estimator rough;
    bool has_rough = by_share(totals, &rough);
    double excess = INFINITY;

    if (start_ratio(totals, MEASURE_CYCLES, estimator)) {
        allow_for_slowdown(estimator, totals);
        if (!has_rough)
            return true;
        excess =
            fabs(log((1 + factor_of(estimator)) / (1 + factor_of(&rough)))) - relative_spread(&rough, totals);
    }
    if (excess > log(MAX_DISAGREEMENT)) {
        *estimator = rough;
        return has_rough;
    }
    estimator->model_error += expm1(fmax(excess, 0));
    return true;
}

/*
 * Time is the weakest measure. In a small sample much of it can be the cost of using a set for the first
 * time, or a wait for the processor. So an estimate by time that the others contradict is wrong, however
 * steady it looks.
 */
static bool improves_on(const struct estimator *later, const struct estimator *earlier,
                        const struct sample_totals *totals)
{
    double later_error = relative_error(later, totals), earlier_error = relative_error(earlier, totals);
    double ratio =
        (1 + factor_of(later) * later->correction) / (1 + factor_of(earlier) * earlier->correction);

    return 2 * later_error < earlier_error &&
           (later->measure < MEASURE_CYCLES || fabs(ratio - 1) <= earlier_error);
}

bool estimator_for_bursts(const struct sample_totals *totals, struct estimator *estimator)
{
    /* The methods that assume least come first. A later one is chosen only if its error is less than half. */
    static bool (*const methods[])(const struct sample_totals *, struct estimator *) = {by_entries_in_bursts,
                                                                                        by_retired, by_time};
    bool found = false;

    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
        struct estimator other;

        if (!methods[i](totals, &other))
            continue;
        /*
         * If few groups saw any work, it may come in lumps, and time then says little about how much there
         * was.
         */
        other.is_guess |=
            other.measure >= MEASURE_CYCLES && count_groups(totals->counted[MEASURE_RETIRED]) < ENOUGH_GROUPS;
        if (!found || improves_on(&other, estimator, totals))
            *estimator = other;
        found = true;
    }
    return found;
}

/*
 * The variance has three terms: the error of the ratio itself, the scatter of the uncounted executions around
 * the ratio, and a term for a row that has only part of a pool, since its threads may differ from the pool's
 * other threads as much as single executions do. With a measure other than entries there is no such third
 * term, and the other threads' part, `others`, counts as a guess instead.
 */
struct components estimator_scale(const struct estimator *estimator, double uncounted)
{
    double others = estimator->uncounted > uncounted ? 1 - uncounted / estimator->uncounted : 0;
    bool by_entries = estimator->measure == MEASURE_ENTRIES;
    double amount = uncounted * estimator->correction;
    double factor = amount / estimator->counted;
    double variance = amount * factor + amount + (by_entries ? amount * others * amount * others : 0);
    struct components scale = {{
        [COMPONENT_ESTIMATE] = factor,
        [COMPONENT_MODEL_ERROR] = factor * estimator->model_error,
        [COMPONENT_GUESS] = factor * (estimator->is_guess ? 1
                                      : by_entries        ? 0
                                                          : others),
    }};

    for (int k = 0; k < GROUPS && !estimator->is_guess; k++)
        scale.of[COMPONENT_RESIDUAL + k] = sqrt(variance / estimator->counted);
    return scale;
}

double spread_half_width(const struct spread *spread, double total)
{
    const double *components = spread->components.of;
    double squares = spread->squares + components[COMPONENT_MODEL_ERROR] * components[COMPONENT_MODEL_ERROR];

    if (components[COMPONENT_GUESS] > MAX_GUESSED * total)
        return -1;
    for (int k = 0; k < GROUPS; k++)
        squares += components[COMPONENT_RESIDUAL + k] * components[COMPONENT_RESIDUAL + k];
    return sqrt(squares) + fmax(components[COMPONENT_GUESS], 0);
}
