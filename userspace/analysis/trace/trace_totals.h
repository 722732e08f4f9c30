/* Sums references as the report does. */
#pragma once

#include "analysis/trace/reference_batch.h"

/* What has been decoded, counted as the report counts. */
struct trace_totals {
    uint64_t amounts[METRIC_COUNT]; /* instructions, loads, stores, and the bytes of those and of copies */
    uint64_t unknown;               /* references whose address is not known */
    uint64_t breaks[TRACE_AFTER_LOSS + 1]; /* by enum trace_break */
    uint64_t undecodable;                  /* chunks whose rest was skipped */
    uint64_t disagreements;                /* syncs at which a register was not as it had been worked out */
};

/* `count` is of executions, or of a range's elements. */
void trace_totals_add(struct trace_totals *totals, const struct reference *reference, uint64_t count);
/* All but its ranges. */
void trace_totals_add_subblock(struct trace_totals *totals, const struct subblock *subblock,
                               uint64_t executions);
