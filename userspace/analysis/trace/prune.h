/*
 * The last step of compiling a function for decoding: two data-flow analyses over its record plans.
 *
 * The first runs forward, and finds the registers whose value the decoder may not know. It goes by the linked
 * bytes alone and does not trust the pass, so a capture that the pass left out gives an unknown address and
 * never a wrong one. The second runs backward, like a compiler's liveness analysis, and drops the operations
 * on which no address depends.
 */
#pragma once

#include "analysis/trace/record_plan.h"

/* `references` is the array into which the plans' subblocks point. The unknown ones are marked in it. */
void prune_record_plans(struct record_plan *plans, uint32_t count, struct reference *references);
