/* The metrics: the quantities that reports sum over instructions. docs/report.md defines each. */
#pragma once

#include "analysis/table/document.h"

enum metric {
    METRIC_INSTRUCTIONS,
    METRIC_LOADS,
    METRIC_STORES,
    METRIC_READ_BYTES,
    METRIC_WRITTEN_BYTES,
    METRIC_COPY_READ_BYTES,
    METRIC_COPY_WRITTEN_BYTES,
    METRIC_BYTES,
    METRIC_STACK_LOADS,
    METRIC_STACK_STORES,
    METRIC_STACK_BYTES,
    METRIC_GLOBAL_LOADS,
    METRIC_GLOBAL_STORES,
    METRIC_GLOBAL_BYTES,
    METRIC_OTHER_LOADS,
    METRIC_OTHER_STORES,
    METRIC_OTHER_BYTES,
    METRIC_INTEGER_OPS,
    METRIC_FLOAT_OPS,
    METRIC_VECTOR_OPS,
    METRIC_CONVERSION_OPS,
    METRIC_COND,
    METRIC_JUMP,
    METRIC_INDIRECT_JUMP,
    METRIC_CALL,
    METRIC_INDIRECT_CALL,
    METRIC_RETURN,
    METRIC_REP,
    METRIC_NOP,
    METRIC_COUNT,
    METRIC_NONE = METRIC_COUNT,
};

/* The name of its column. */
const char *metric_name(enum metric metric);
enum unit metric_unit(enum metric metric);

/* Both take arrays of METRIC_COUNT. */
static inline void metrics_add(uint64_t *sums, const uint64_t *metrics)
{
    for (int i = 0; i < METRIC_COUNT; i++)
        sums[i] += metrics[i];
}

static inline bool metrics_any(const uint64_t *metrics)
{
    uint64_t any = 0;

    for (int i = 0; i < METRIC_COUNT; i++)
        any |= metrics[i];
    return any != 0;
}

/* Whether it counts a kind of jump, call or return. */
static inline bool metric_is_transfer(unsigned metric)
{
    return metric >= METRIC_COND && metric <= METRIC_RETURN;
}

/* Whether it counts transfers whose targets are not in the instruction, which includes returns. */
static inline bool metric_is_indirect(unsigned metric)
{
    return metric == METRIC_INDIRECT_JUMP || metric == METRIC_INDIRECT_CALL || metric == METRIC_RETURN;
}

/*
 * The metric's weight, 1, 0 or -1, in the number of instructions that a processor retires. That number
 * includes nops, which METRIC_INSTRUCTIONS does not, and leaves out the elements of repeating instructions.
 */
static inline int metric_retired(unsigned metric)
{
    return (metric == METRIC_INSTRUCTIONS || metric == METRIC_NOP) - (metric == METRIC_REP);
}
