/* Finds how often each block of a function executed, from the few edges and blocks that have counters. */
#pragma once

#include "elf/notes.h"

typedef struct flow Flow;

struct flow_result {
    uint64_t calls;
    uint64_t cut_off; /* executions that the counters caught in mid-flight: at least this many */
};

/* Does the work that is the same for all counters. Fails if they could not determine every block. */
struct flow *flow_new(const struct notes *notes, const struct function *function, GError **error);
void flow_free(struct flow *flow);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Flow, flow_free)

/* The number of values that flow_solve() needs as working space. */
size_t flow_scratch_size(const struct flow *flow);

/* Adds to `executions`, one per block. What comes out negative is taken as 0. */
struct flow_result flow_solve(const struct flow *flow, const uint64_t *slots, uint64_t *scratch,
                              uint64_t *executions);
