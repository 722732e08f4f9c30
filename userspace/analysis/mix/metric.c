#include "analysis/mix/metric.h"

static const char *const names[METRIC_COUNT] = {
    [METRIC_INSTRUCTIONS] = "instructions",
    [METRIC_LOADS] = "loads",
    [METRIC_STORES] = "stores",
    [METRIC_READ_BYTES] = "read_bytes",
    [METRIC_WRITTEN_BYTES] = "written_bytes",
    [METRIC_COPY_READ_BYTES] = "copy_read_bytes",
    [METRIC_COPY_WRITTEN_BYTES] = "copy_written_bytes",
    [METRIC_BYTES] = "bytes",
    [METRIC_STACK_LOADS] = "stack_loads",
    [METRIC_STACK_STORES] = "stack_stores",
    [METRIC_STACK_BYTES] = "stack_bytes",
    [METRIC_GLOBAL_LOADS] = "global_loads",
    [METRIC_GLOBAL_STORES] = "global_stores",
    [METRIC_GLOBAL_BYTES] = "global_bytes",
    [METRIC_OTHER_LOADS] = "other_loads",
    [METRIC_OTHER_STORES] = "other_stores",
    [METRIC_OTHER_BYTES] = "other_bytes",
    [METRIC_INTEGER_OPS] = "integer_ops",
    [METRIC_FLOAT_OPS] = "float_ops",
    [METRIC_VECTOR_OPS] = "vector_ops",
    [METRIC_CONVERSION_OPS] = "conversion_ops",
    [METRIC_COND] = "cond",
    [METRIC_JUMP] = "jump",
    [METRIC_INDIRECT_JUMP] = "indirect_jump",
    [METRIC_CALL] = "call",
    [METRIC_INDIRECT_CALL] = "indirect_call",
    [METRIC_RETURN] = "return",
    [METRIC_REP] = "rep",
    [METRIC_NOP] = "nop",
};

const char *metric_name(enum metric metric)
{
    return names[metric];
}

enum unit metric_unit(enum metric metric)
{
    return g_str_has_suffix(names[metric], "bytes") ? UNIT_BYTES : UNIT_COUNT;
}
