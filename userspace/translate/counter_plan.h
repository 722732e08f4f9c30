/*
 * Chooses which blocks and edges of a fragment get counters, and where in its block each increment goes.
 *
 * As in the pass, only the arcs outside a spanning tree are counted (analysis/counts/flow.h works out the
 * rest), and the tree takes those that would cost most. The cost is a guess at how often the arc runs, times
 * the price of an increment there. That is lowest where the flags are about to be overwritten anyway.
 */
#pragma once

#include "translate/graph.h"

/* Numbers the counters from 0, and sets the graph's `counter_count` and each block's rooms. */
void counter_plan_make(const struct twin *twin, struct graph *graph);
