/*
 * Compares two recordings row by row, and judges the changes against limits. docs/diff.md has the rules.
 *
 * Two runs seldom do the same amount of work, so totals are usually divided by entries, calls or seconds
 * before they are compared. The result may decide whether a build is accepted, so a change that cannot be
 * judged must not pass: it gets the verdict `unknown`, and a *doubt* that says why.
 */
#pragma once

#include "analysis/diff/diff_rows.h"

#define DIFF_NO_LIMIT (-1.0L)

struct diff_options {
    struct grouping grouping;
    GPtrArray *metrics; /* names of a report's columns */
    /* A long double for each metric: the percentage by which it may grow, or DIFF_NO_LIMIT. */
    GArray *limits;
    char **only;    /* patterns of names; NULL for all rows */
    bool totals;    /* compare totals, and not figures per entry, call or second */
    bool same_rows; /* a row that is new or gone makes the recordings incomparable */
};

/* The worst comes first. */
enum verdict {
    VERDICT_REGRESSION,
    VERDICT_UNKNOWN,
    VERDICT_NEW,
    VERDICT_GONE,
    VERDICT_PASS,
    VERDICT_NONE, /* there is no limit */
    VERDICT_COUNT,
};

/* Why a change is not known, or not well enough to be judged. docs/diff.md explains each. */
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

/* A metric in one recording, divided as its pair's `per` says. */
struct amount {
    bool known;
    double value;
    double error; /* negative if it is not known */
};

/* The change of one metric in one pair of rows. */
struct difference {
    const struct pair *pair;
    guint metric; /* an index into the options' metrics */
    struct amount amounts[SIDE_COUNT];
    enum verdict verdict;
    enum doubt doubt;
    double weight; /* for sorting: the change, relative to the metric's totals over all rows */
    guint rank;    /* its position among the differences, from 1 */
};

/* These are the command's exit statuses. */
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
    guint compared;         /* how many pairs have figures on both sides */
    char *obstacle;         /* why the recordings as a whole cannot be compared, or NULL */
    enum outcome outcome;
} Diff;

/* Both joins must have the options' grouping. The diff must not outlive them or the options. */
struct diff *diff_new(const struct join *old, const struct join *new, const struct diff_options *options);
void diff_free(struct diff *diff);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diff, diff_free)

static inline long double diff_limit(const struct diff *diff, guint metric)
{
    return g_array_index(diff->options->limits, long double, metric);
}
