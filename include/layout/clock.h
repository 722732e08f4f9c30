/*
 * How a twin from --dbmbpf=bbv cuts its thread's work into intervals of control_request.interval
 * instructions.
 *
 * Wherever it counts, it also takes the instructions that the count stands for from one of its function's
 * lanes, and calls the runtime if that is left negative. The runtime hands out the interval to the lanes bit
 * by bit, and so learns when it is used up and which functions have run. It then puts the changes of their
 * counters in the thread's ring, and a cut after them.
 */
#pragma once

#include "layout/types.h"

/* With one, each subtraction would wait for the store of the last. */
#define CLOCK_LANES 4

/* Added to a charge that the driver is to complete, or an assembler would find that one byte holds it. */
#define CLOCK_UNFINISHED_BIAS 1024

/* Follows a function's counters, in every set. After it comes the runtime's copy of them as of the last cut.
 */
struct clock_face {
    __s64 lanes[CLOCK_LANES];
    __u64 account; /* the runtime's own */
};

/* The argument that says where a twin is. */
struct clock_place {
    __u64 counter_count : 23;
    __u64 can_trace : 1; /* it will go on in the third body if the runtime says so */
    __u64 block : 24;    /* which is about to run */
    __s64 ahead : 16;    /* the instructions up to there that no lane was charged with; negative if one was in
                            advance */
};
LAYOUT_ASSERT_SIZE(struct clock_place, 8);

enum clock_record_kind {
    CLOCK_CHANGE = 1,
    CLOCK_START, /* of the thread's first interval */
    CLOCK_CUT,
};

struct clock_record {
    __u64 value;   /* what a counter has gained; otherwise the cycle counter */
    __u32 counter; /* in the module: the one that changed, or the first of the function that was cut */
    __u32 detail;  /* the set, or the block that is about to run */
    __u32 module;  /* in the arena's table */
    __u32 kind;
};
LAYOUT_ASSERT_SIZE(struct clock_record, 24);

#define CLOCK_RING_RECORDS (1U << 17)

/* When it is full, a launched process waits. An attached one lets the interval run on. */
struct clock_ring {
    __u64 written; /* records so far */
    __u64 padding[7];
    __u64 read; /* the collector's */
    __u64 more_padding[7];
    struct clock_record records[CLOCK_RING_RECORDS];
};
