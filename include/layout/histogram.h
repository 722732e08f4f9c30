/*
 * Log-linear buckets for durations: 16 to each power of two, so that a bucket's middle is within 3.2% of its
 * values.
 */
#pragma once

#include "layout/types.h"

#define HISTOGRAM_STEP_BITS 4
#define HISTOGRAM_STEPS (1 << HISTOGRAM_STEP_BITS)
#define HISTOGRAM_BUCKETS ((64 - HISTOGRAM_STEP_BITS + 1) * HISTOGRAM_STEPS)

static inline __u32 histogram_bucket(__u64 value)
{
    if (value < HISTOGRAM_STEPS)
        return (__u32)value;
    __u32 shift = 63 - HISTOGRAM_STEP_BITS - (__u32)__builtin_clzll(value);
    return shift * HISTOGRAM_STEPS + (__u32)(value >> shift);
}

static inline __u64 histogram_middle(__u32 bucket)
{
    if (bucket < HISTOGRAM_STEPS)
        return bucket;
    __u32 shift = bucket / HISTOGRAM_STEPS - 1;
    return ((__u64)(HISTOGRAM_STEPS + bucket % HISTOGRAM_STEPS) << shift) + ((1ULL << shift) >> 1);
}
