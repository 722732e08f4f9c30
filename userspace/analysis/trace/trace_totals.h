/* Sums decoded references as the report does, so that a trace can be compared with the counts. */
#pragma once

#include "analysis/trace/reference_batch.h"

struct trace_totals {
    uint64_t amounts[METRIC_COUNT]; /* instructions, loads, stores, and the bytes of those and of copies */
    uint64_t unknown;               /* references whose address is not known */
    uint64_t breaks[TRACE_AFTER_LOSS + 1]; /* by enum trace_break */
    uint64_t undecodable;                  /* chunks whose rest was skipped */
    uint64_t disagreements;                /* syncs at which a register differed from the decoder's value */
};

/* `count` is the number of executions of a single reference, or the number of elements of a range. */
void trace_totals_add(struct trace_totals *totals, const struct reference *reference, uint64_t count);
/* Adds the instructions and single references. Ranges differ each time, so the caller adds those. */
void trace_totals_add_subblock(struct trace_totals *totals, const struct subblock *subblock,
                               uint64_t executions);
