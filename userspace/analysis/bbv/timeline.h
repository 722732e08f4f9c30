/*
 * Reads a recording as a sequence of periods: what one thread executed between two cuts, block by block.
 *
 * The recording stores pieces, which hold only changes to counters. Each piece gives one period, once
 * partial_counts.h has solved it. What a thread counted after its last piece is in no piece, so every thread
 * gets one more period for that.
 */
#pragma once

#include "analysis/bbv/partial_counts.h"
#include "recording/pieces.h"

struct thread_period {
    const struct thread *thread;
    uint64_t start_ns; /* since the recording began */
    uint64_t end_ns;
    bool by_clock; /* cut by the thread's instruction clock and not by a tick; the last is like the one before
                    */
    bool is_last;  /* of its thread; then `end_ns` is an estimate */
    /* What the thread ran next, if that is known and in a selected set: */
    const struct module *next_module;
    const struct block *next_block;
    struct gains gains; /* may be empty */
};

typedef struct timeline Timeline;

/* `selected` is as for partial_counts_new(). Only the errors of timeline_for_each() name the file. */
struct timeline *timeline_open(const struct recording *recording, const bool *selected,
                               enum piece_order order, GError **error);
void timeline_free(struct timeline *timeline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Timeline, timeline_free)

/* What all of a thread's periods add up to. It is valid until the next call of this or timeline_next(). */
bool timeline_total(struct timeline *timeline, const struct thread *thread, struct gains *total,
                    GError **error);
/* The period is valid until the next call. Returns NULL at the end, and after an error. */
const struct thread_period *timeline_next(struct timeline *timeline, GError **error);

typedef void period_callback(void *context, const struct thread_period *period);

/* Calls `take` with every period of all that was counted, thread by thread. */
bool timeline_for_each(const struct recording *recording, period_callback *take, void *context,
                       GError **error);
