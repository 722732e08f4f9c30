/* Compares two recordings row by row, and judges the changes against limits. docs/diff.md has the rules. */
#pragma once

#include "analysis/diff/diff_rows.h"

#define DIFF_NO_LIMIT (-1.0L)

struct diff_options {
    struct grouping grouping;
    GPtrArray *metrics; /* names of columns */
    GArray *limits;     /* for each, a long double: the percentage by which it may grow, or DIFF_NO_LIMIT */
    char **only;        /* patterns of names; NULL for all rows */
    bool totals;
    bool same_rows; /* one that is new or gone cannot be compared */
};

/* From the worst down. */
enum verdict {
    VERDICT_REGRESSION,
    VERDICT_UNKNOWN,
    VERDICT_NEW,
    VERDICT_GONE,
    VERDICT_PASS,
    VERDICT_NONE, /* there is no limit */
    VERDICT_COUNT,
};

/* Why a change is not known, or not well enough. */
enum doubt {
    DOUBT_NONE,
    DOUBT_UNSOUND,
    DOUBT_NO_COUNTS,
    DOUBT_NO_ENTRIES,
    DOUBT_NO_ERROR,
    DOUBT_TOO_LOOSE,
    DOUBT_UNEQUAL_RUNS,
    DOUBT_UNEQUAL_LENGTH,
    DOUBT_COUNT,
};

/* One side of a change, per entry or as its pair says. */
struct amount {
    bool known;
    double value;
    double error; /* negative if it is not known */
};

/* Of one metric in one pair of rows. */
struct difference {
    const struct pair *pair;
    guint metric;
    struct amount amounts[SIDE_COUNT];
    enum verdict verdict;
    enum doubt doubt;
    double weight; /* its part in the change of the whole */
    guint rank;
};

/* These are exit statuses. */
enum outcome {
    OUTCOME_PASS = 0,
    OUTCOME_REGRESSION = 1,
    OUTCOME_INCOMPARABLE = 2,
};

typedef struct diff {
    const struct diff_options *options;
    struct diff_input inputs[SIDE_COUNT];
    GStringChunk *strings;
    GPtrArray *pairs;
    GPtrArray *differences; /* by rank: the worst verdict first, and then the greatest weight */
    guint compared;         /* pairs */
    char *obstacle;         /* why the recordings as a whole cannot be compared, or NULL */
    enum outcome outcome;
} Diff;

/* It must not outlive the joins, whose grouping is that of the options. */
struct diff *diff_new(const struct join *old, const struct join *new, const struct diff_options *options);
void diff_free(struct diff *diff);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diff, diff_free)

static inline long double diff_limit(const struct diff *diff, guint metric)
{
    return g_array_index(diff->options->limits, long double, metric);
}
