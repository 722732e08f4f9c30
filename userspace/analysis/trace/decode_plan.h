/*
 * Compiles a function for decoding: it makes a record plan for each record that the function can write.
 *
 * The compiler reads the function's instructions as linked, together with the sites in its notes, which say
 * where a record starts and which registers it captures. It keeps each register as a formula, and writes an
 * operation only where an address is needed (operations.h). Last, prune.h drops what nothing needs.
 */
#pragma once

#include "analysis/trace/record_plan.h"

/* A compiled function. It owns the arrays into which its record plans point. */
struct decode_plan {
    struct record_plan *plans; /* by the records' numbers, and then those for conditional calls */
    uint32_t record_count;
    uint32_t plan_count; /* `record_count`, plus the conditional calls */
    struct operation *operations;
    struct range_rule *rules;
    struct reference *references;
    struct fetch *fetches;
    struct record_plan **successors;
};

/* `code` is the module's. The caller fills in each subblock's `index`, `module` and `identity`. */
struct decode_plan *decode_plan_new(const struct notes *notes, GBytes *code, const struct function *function);
void decode_plan_free(struct decode_plan *compiled);
