/*
 * Finds how often each block of a function ran, from the few edges and blocks that have counters.
 *
 * Control leaves a block as often as it enters it, so most counts follow from others, and the pass gives
 * counters only to the edges and blocks outside a spanning tree. For example, if a function was called 10
 * times and the `then` of its one `if` ran 3 times, the `else` ran 7 times. Every such count is a sum or a
 * difference of counters.
 *
 * A flow is the list of those additions and subtractions for one function. It is worked out once, from the
 * note, and can then be applied to any number of sets of counters. It works on an array of numbered *values*:
 *
 *     the function's counters | the constant 0 | the result of each addition or subtraction
 *
 * A counter has the same index here as in the notes. The caller fills in the counters, calls flow_solve(),
 * and reads a block's count at the index that flow_value_of_block() gives. Blocks that always run equally
 * often may share a value.
 */
#pragma once

#include "analysis/counts/estimate.h"
#include "elf/notes.h"

typedef struct flow Flow;

/* Fails if the counters cannot determine every block, which means that the note is damaged. */
struct flow *flow_new(const struct notes *notes, const struct function *function, GError **error);
void flow_free(struct flow *flow);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flow, flow_free)

/* How many elements an array of values needs. */
uint32_t flow_value_count(const struct flow *flow);
uint32_t flow_value_of_block(const struct flow *flow, uint32_t block);
/* `edge` is an index into the notes' `edges`. */
uint32_t flow_value_of_edge(const struct flow *flow, uint32_t edge);
/* Frees the table behind flow_value_of_edge(), which must not be called afterwards. */
void flow_forget_edges(struct flow *flow);
/* The index of the value that says how often the function was called. */
uint32_t flow_value_of_calls(const struct flow *flow);

/*
 * Fills in the values that follow the counters.
 *
 * Counters can disagree if they were read while an execution was *in mid-flight*: it had passed some counters
 * and not yet others. A value can then come out negative, and is set to 0. Returns how many executions, at
 * the least, must have been in mid-flight to explain that.
 */
uint64_t flow_solve(const struct flow *flow, uint64_t *values);
/* Like flow_solve(), but negative values stay as they are, to be read as int64_t. */
void flow_solve_signed(const struct flow *flow, uint64_t *values);
/*
 * Solving assumes that every execution has left the function. If one is still inside and about to run
 * `block`, some blocks are off by one. This sets, for each block, what must be added to its count: -1, 0 or
 * 1.
 */
void flow_correct(const struct flow *flow, uint32_t block, int8_t *corrections);
/* Like flow_solve_signed(), for the weighted sums of counters that estimates are made of. */
void flow_solve_components(const struct flow *flow, struct components *values);
/*
 * Runs the flow backwards. On entry `worths` says what one unit of each value is worth, such as the
 * instructions of the blocks that have that value. On return its first elements say what one unit of each
 * counter is worth, with all that follows from it. A total can then be had from the counters without solving.
 */
void flow_weigh_counters(const struct flow *flow, double *worths);
