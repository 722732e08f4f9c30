/*
 * Pairs the rows of two reports. Addresses and IDs change from one build or run to the next, so rows are
 * matched by their names, and the rows of one report that have the same names are summed.
 */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"
#include "recording/ending.h"

enum side {
    SIDE_OLD,
    SIDE_NEW,
    SIDE_COUNT
};

/* One of the two recordings, with its report. */
struct diff_input {
    const struct join *join;
    enum recording_extent extent; /* what decided its length */
    uint64_t length_ns;           /* summed over the recordings that were merged into it */
    struct document *report;
    struct table *rows; /* the report's */
};

/* One metric, summed over the rows of one report that have the same names. */
struct metric_sum {
    uint64_t total;
    double error; /* negative if it is not known */
};

/* What one of the two reports has under the names of a pair. */
struct pair_side {
    bool present;
    bool lacks_counts;
    uint64_t entries;         /* or calls, if the pair is compared per call */
    uint64_t partial_entries; /* executions that an attach or a detach cut through */
    struct metric_sum *sums;  /* one for each metric */
};

/* What a pair's totals are divided by before they are compared. */
enum divisor {
    PER_TOTAL, /* nothing */
    PER_ENTRY,
    PER_CALL,
    PER_SECOND,
};

struct pair {
    const char *names[DIMENSION_COUNT]; /* NULL for the dimensions that the grouping lacks */
    /* The source file, if it is needed to tell functions of one name apart; otherwise NULL. */
    const char *file;
    enum divisor per;
    struct pair_side sides[SIDE_COUNT];
};

/*
 * Returns a new array of struct pair. `metrics` names columns of the reports. The pairs' text is kept in
 * `strings`.
 */
GPtrArray *diff_pair_rows(const struct diff_input inputs[SIDE_COUNT], const GPtrArray *metrics,
                          GStringChunk *strings);

/* Returns a new string with the pair's names, joined for people to read. */
char *pair_label(const struct pair *pair, const struct grouping *grouping);
