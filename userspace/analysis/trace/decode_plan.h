/* A function, compiled once for decoding: a cue for each kind of record that its third body writes. */
#pragma once

#include "analysis/trace/record_plan.h"

struct decode_plan {
    struct record_plan *record_plans; /* by the records' numbers, and then those for conditional calls */
    uint32_t record_count;
    uint32_t record_plan_count;
    struct operation *operations;
    struct range_rule *rules;
    struct reference *references;
    struct fetch *fetches;
    struct record_plan **successors;
};

/* The stretches get no numbers, module or build ID here. */
struct decode_plan *decode_plan_new(const struct notes *notes, GBytes *code, const struct function *function);
void decode_plan_free(struct decode_plan *decode_plan);
