/* Pairs the rows of two reports by names, which outlast a build as addresses and IDs do not. */
#pragma once

#include "analysis/join/join.h"
#include "analysis/table/document.h"
#include "recording/ending.h"

enum side {
    SIDE_OLD,
    SIDE_NEW,
    SIDE_COUNT
};

struct diff_input {
    const struct join *join;
    enum recording_extent extent;
    uint64_t length_ns; /* summed over its sources */
    struct document *report;
    struct table *rows; /* the report's */
};

/* The sum of the rows of one name in one report. */
struct metric_sum {
    uint64_t total;
    double error; /* negative if it is not known */
};

struct pair_side {
    bool present;
    bool lacks_counts;
    uint64_t entries;
    uint64_t partial_entries; /* executions that an attach or a detach cut through */
    struct metric_sum *sums;  /* one for each metric */
};

enum divisor {
    PER_TOTAL,
    PER_ENTRY,
    PER_CALL,
    PER_SECOND,
};

struct pair {
    const char *names[DIMENSION_COUNT]; /* by dimension */
    const char *file;                   /* NULL unless it tells functions of one name apart */
    enum divisor per;
    struct pair_side sides[SIDE_COUNT];
};

/* `metrics` are columns of the reports. The pairs' text goes into `strings`. */
GPtrArray *diff_pair_rows(const struct diff_input inputs[SIDE_COUNT], const GPtrArray *metrics,
                          GStringChunk *strings);

/* For people: its names, joined. */
char *pair_label(const struct pair *pair, const struct grouping *grouping);
