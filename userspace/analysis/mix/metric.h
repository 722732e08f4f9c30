/* What is summed over instructions. docs/report.md defines each. */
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

const char *metric_name(enum metric metric);
enum unit metric_unit(enum metric metric);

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

static inline bool metric_is_transfer(unsigned metric)
{
    return metric >= METRIC_COND && metric <= METRIC_RETURN;
}

/* Returns are among these. */
static inline bool metric_is_indirect(unsigned metric)
{
    return metric == METRIC_INDIRECT_JUMP || metric == METRIC_INDIRECT_CALL || metric == METRIC_RETURN;
}

/* Its part in the instructions that a processor retires, which has nops and not a rep's elements. */
static inline int metric_retired(unsigned metric)
{
    return (metric == METRIC_INSTRUCTIONS || metric == METRIC_NOP) - (metric == METRIC_REP);
}
