/* A function, compiled once for decoding: a cue for each kind of record that its third body writes. */
#pragma once

#include "analysis/trace/decoder.h"
#include "analysis/trace/operations.h"

#define NO_TAG 0x100

struct range_rule {
    const struct reference *reference;
    uint32_t word;      /* its count, among the stretch's */
    uint8_t unless;     /* the count is 0 unless this variable is */
    bool is_executions; /* the report also counts each element as an instruction */
};

struct record_plan {
    /* The first two that may follow without a place, and all of them by tag if there are more. */
    uint16_t next_tags[2];
    uint8_t size;     /* of a record, after its tag and place */
    bool leaves;      /* the function, perhaps */
    bool only_leaves; /* and nothing else is to be done about that */
    uint8_t tag;
    struct record_plan *next[2];
    struct record_plan **by_tag;
    struct operation *operations;
    uint32_t operation_count;
    uint32_t rule_count;
    uint64_t executions;
    const struct range_rule *rules;
    struct stretch stretch;
    struct record_plan **successors;
    uint32_t successor_count;
    uint32_t word_count;
    uint32_t checked; /* the registers that are worked out by its start */
    struct record_plan
        *call; /* what its last instruction does if that leaves: a conditional call of memcpy */
};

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

/* Its last part: finds the addresses that cannot be known, and drops the operations that nothing needs. */
void decode_plan_prune(struct decode_plan *decode_plan);
