/* Sums references as the report does. */
#pragma once

#include "analysis/trace/decoder.h"

/* `count` is of executions, or of a range's elements. */
void trace_totals_add(struct trace_totals *totals, const struct reference *reference, uint64_t count);
/* All but its ranges. */
void trace_totals_add_stretch(struct trace_totals *totals, const struct stretch *stretch,
                              uint64_t executions);
