#pragma once

#include "analysis/trace/operations.h"
#include "analysis/trace/reference_batch.h"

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
    struct subblock subblock;
    struct record_plan **successors;
    uint32_t successor_count;
    uint32_t word_count;
    uint32_t checked; /* the registers that are worked out by its start */
    struct record_plan
        *call; /* what its last instruction does if that leaves: a conditional call of memcpy */
};

static inline struct record_plan *follower(const struct record_plan *record_plan, unsigned tag)
{
    if (tag == record_plan->next_tags[0])
        return record_plan->next[0];
    if (tag == record_plan->next_tags[1])
        return record_plan->next[1];
    return record_plan->by_tag ? record_plan->by_tag[tag] : NULL;
}
