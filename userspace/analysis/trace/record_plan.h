/*
 * All that the decoder needs to know about one of the records that a function can write: which records may
 * follow it, how long it is, and how to work out its addresses. decode_plan.h makes these.
 */
#pragma once

#include "analysis/trace/operations.h"
#include "analysis/trace/reference_batch.h"

/* Above every tag, which is a byte. */
#define NO_TAG 0x100

/* Says how to treat the element count of a reference that is a range. */
struct range_rule {
    const struct reference *reference;
    uint32_t word;      /* where the count is, among the record's words */
    uint8_t unless;     /* a variable: if it is not 0, the call went elsewhere and the count becomes 0 */
    bool is_executions; /* the report also counts each element as an instruction */
};

/* The fields that the decoder's inner loop reads come first. */
struct record_plan {
    /* The tags of the plans in `next`, or NO_TAG. */
    uint16_t next_tags[2];
    uint8_t size;     /* of the record's captures, in bytes */
    bool leaves;      /* control may leave the function after it */
    bool only_leaves; /* it must leave, and has no `call` */
    uint8_t tag;
    struct record_plan *next[2]; /* the first two successors that are not absolute */
    struct record_plan **by_tag; /* any further ones; NULL if there are none */
    struct operation *operations;
    uint32_t operation_count;
    uint32_t rule_count;
    uint64_t executions; /* so far, by all threads */
    const struct range_rule *rules;
    struct subblock subblock;
    struct record_plan **successors; /* all of them, absolute or not */
    uint32_t successor_count;
    uint32_t word_count; /* that one execution adds to a batch */
    uint32_t checked;    /* a bit for each register that is followed at its start, for a sync to check */
    /* If it ends in a conditional call of memcpy: that call's plan, which is used if control leaves. */
    struct record_plan *call;
};

/* `plan->successors` must have room for it. */
void record_plan_add_successor(struct record_plan *plan, struct record_plan *next);

/* The successor that has this tag, or NULL. */
static inline struct record_plan *successor_with_tag(const struct record_plan *plan, unsigned tag)
{
    if (tag == plan->next_tags[0])
        return plan->next[0];
    if (tag == plan->next_tags[1])
        return plan->next[1];
    return plan->by_tag ? plan->by_tag[tag] : NULL;
}
