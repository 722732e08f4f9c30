/* A function, compiled once for decoding: a cue for each kind of record that its third body writes. */
#pragma once

#include "analysis/operations.h"
#include "analysis/references.h"

#define NO_TAG 0x100

struct range_rule {
    const struct reference *reference;
    uint32_t word;      /* its count, among the stretch's */
    uint8_t unless;     /* the count is 0 unless this variable is */
    bool is_executions; /* the report also counts each element as an instruction */
};

struct cue {
    /* The first two that may follow without a place, and all of them by tag if there are more. */
    uint16_t next_tags[2];
    uint8_t size;     /* of a record, after its tag and place */
    bool leaves;      /* the function, perhaps */
    bool only_leaves; /* and nothing else is to be done about that */
    uint8_t tag;
    struct cue *next[2];
    struct cue **by_tag;
    struct operation *operations;
    uint32_t operation_count;
    uint32_t rule_count;
    uint64_t executions;
    const struct range_rule *rules;
    struct stretch stretch;
    struct cue **successors;
    uint32_t successor_count;
    uint32_t word_count;
    uint32_t checked; /* the registers that are worked out by its start */
    struct cue *call; /* what its last instruction does if that leaves: a conditional call of memcpy */
};

struct script {
    struct cue *cues; /* by the records' numbers, and then those for conditional calls */
    uint32_t record_count;
    uint32_t cue_count;
    struct operation *operations;
    struct range_rule *rules;
    struct reference *references;
    struct fetch *fetches;
    struct cue **successors;
};

/* The stretches get no numbers, module or build ID here. */
struct script *script_new(const struct notes *notes, GBytes *code, const struct function *function);
void script_free(struct script *script);

/* Its last part: finds the addresses that cannot be known, and drops the operations that nothing needs. */
void script_prune(struct script *script);
