/*
 * Finds how often each block of a function executed, from the few edges and blocks that have counters.
 * It works on numbered values, of which the function's slots are the first. Blocks that always execute
 * equally often may share a value.
 */
#pragma once

#include "analysis/counts/estimate.h"
#include "elf/notes.h"

typedef struct flow Flow;

/* Does the work that is the same for all counters. Fails if they could not determine every block. */
struct flow *flow_new(const struct notes *notes, const struct function *function, GError **error);
void flow_free(struct flow *flow);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flow, flow_free)

uint32_t flow_value_count(const struct flow *flow);
uint32_t flow_value_of_block(const struct flow *flow, uint32_t block);
/* `edge` is an index into the notes' `edges`. */
uint32_t flow_value_of_edge(const struct flow *flow, uint32_t edge);
/* Saves their memory. */
void flow_forget_edges(struct flow *flow);
uint32_t flow_value_of_calls(const struct flow *flow);

/*
 * Fills in the `values` after the slots, and takes what came out negative as 0. Returns the least number of
 * executions that the counters caught in mid-flight.
 */
uint64_t flow_solve(const struct flow *flow, uint64_t *values);
/* The same, but leaves what came out negative. */
void flow_solve_signed(const struct flow *flow, uint64_t *values);
/*
 * The solution takes every execution to have left the function. If one is about to run `block` instead, this
 * sets what must be added to each block's value: -1, 0 or 1.
 */
void flow_correct(const struct flow *flow, uint32_t block, int8_t *corrections);
/* The same as flow_solve_signed() for weighted sums of counters, which may be negative. */
void flow_solve_components(const struct flow *flow, struct components *values);
/* Given what a unit of each value is worth, leaves in the slots' places what a unit of each slot is. */
void flow_weigh_slots(const struct flow *flow, double *worths);
