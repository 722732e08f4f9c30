#include "analysis/counts/estimate.h"

#include <math.h>
#include <stddef.h>

#define GROUPS RECORDING_SAMPLES
#define ENOUGH_ENTRIES 16
#define ENOUGH_GROUPS 4
#define NORMAL_95 1.96

/* Of a burst's extra time, as a share of the dormant body's. */
#define MAX_SLOWDOWN 0.3
#define LEAST_SLOWDOWN_ERROR 0.03

/* A ratio by cycles is given up if the share of time in bursts is further from it than this, and chance. */
#define MAX_DISAGREEMENT 1.5
/* The rule of three: a kind of execution that N samples all missed can still be 3 in N. */
#define UNSEEN 3
/* Above this share of a figure, guesses leave its error unknown. */
#define MAX_GUESSED 0.25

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

/* Groups of unequal size are worth fewer of equal size. */
static double student_for(const double *sizes, double total)
{
    double squares = 0;

    for (int k = 0; k < GROUPS; k++)
        squares += sizes[k] / total * sizes[k] / total;
    return student_95[(int)fmin(fmax(round(1 / squares) - 1, 1), GROUPS - 1)];
}

/* A large group pulls the ratio towards itself, so its residual is enlarged to make up for that. */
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

/* The root of the squared residuals of the instructions, over their sum. */
static double relative_spread(const struct estimator *estimator, const struct sample_totals *totals)
{
    double work = sample_totals_counted(totals, MEASURE_RETIRED);
    struct spread spread = {0};

    for (int k = 0; k < GROUPS; k++)
        components_add(&spread.components, &estimator->weights[k], totals->counted[MEASURE_RETIRED][k]);
    spread.components.of[COMPONENT_MODEL_ERROR] = spread.components.of[COMPONENT_GUESS] = 0;
    return work > 0 ? spread_half_width(&spread, work) / work : 0;
}

static double relative_error(const struct estimator *estimator, const struct sample_totals *totals)
{
    return estimator->is_guess ? INFINITY : hypot(relative_spread(estimator, totals), estimator->model_error);
}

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

/* How many times as long an uncounted execution took as a counted one, allowing cautiously for the twin. */
static double time_ratio(const struct sample_totals *totals)
{
    double counted = sample_totals_counted(totals, MEASURE_CYCLES) * totals->uncounted[MEASURE_ENTRIES];
    double uncounted = totals->uncounted[MEASURE_CYCLES] * sample_totals_counted(totals, MEASURE_ENTRIES);

    return counted > 0 ? uncounted / counted * (1 + slowdown(totals) / 2) : 1;
}

/*
 * A sample of skewed work that missed the rare long executions is too low, and looks steady as well. Their
 * time was measured, though. It also varies for reasons other than work, so it has only a limited say.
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

/* A few entries say nothing of executions that go on long after their bursts. */
static bool by_entries_in_bursts(const struct sample_totals *totals, struct estimator *estimator)
{
    return !totals->inherited && estimator_by_entries(totals, estimator) &&
           (estimator->counted >= ENOUGH_ENTRIES || time_ratio(totals) < 2);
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
 * A sleeping thread notices no burst, so one long sleep puts all its cycles on one side of the ratio. That
 * shows as a factor far from the one that the share of time in bursts gives, which is rougher but knows no
 * sleep.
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

bool estimator_for_bursts(const struct sample_totals *totals, struct estimator *estimator)
{
    /* Those that assume least come first. A later one must be much more precise to be chosen. */
    static bool (*const methods[])(const struct sample_totals *, struct estimator *) = {by_entries_in_bursts,
                                                                                        by_retired, by_time};
    bool found = false;

    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
        struct estimator other;

        if (!methods[i](totals, &other))
            continue;
        /* Work that so few bursts saw may come in lumps that the others missed. */
        other.is_guess |=
            other.measure >= MEASURE_CYCLES && count_groups(totals->counted[MEASURE_RETIRED]) < ENOUGH_GROUPS;
        if (!found || 2 * relative_error(&other, totals) < relative_error(estimator, totals))
            *estimator = other;
        found = true;
    }
    return found;
}

/*
 * The error has three parts: that of the ratio, the uncounted executions' own scatter around it, and, for a
 * row with only a part of a pool, that its threads may differ from the others as much as executions do.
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
