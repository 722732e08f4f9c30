/* A recording's pieces, solved: what each thread's sets did between two cuts, block by block. */
#pragma once

#include "analysis/bbv/partial_counts.h"
#include "recording/pieces.h"

struct thread_period {
    const struct thread *thread;
    uint64_t start_ns; /* since the recording began */
    uint64_t end_ns;
    bool by_clock; /* the thread cut it, or it is the last of a thread that cut the one before */
    bool is_last;  /* every thread has one, whose end is an estimate */
    /* What the thread ran next, if that is known and in a selected set: */
    const struct module *next_module;
    const struct block *next_block;
    struct gains gains; /* perhaps none */
};

typedef struct timeline Timeline;

/* `selected`: see partial_counts_new(). No error of these three names the file. */
struct timeline *timeline_open(const struct recording *recording, const bool *selected,
                               enum piece_order order, GError **error);
void timeline_free(struct timeline *timeline);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Timeline, timeline_free)

/* What all of a thread's stretches add up to. It lasts until the next call of either. */
bool timeline_total(struct timeline *timeline, const struct thread *thread, struct gains *total,
                    GError **error);
/* NULL at the end, and with an error. */
const struct thread_period *timeline_next(struct timeline *timeline, GError **error);

typedef void period_callback(void *context, const struct thread_period *period);

/* All that was counted, thread by thread. */
bool timeline_for_each(const struct recording *recording, period_callback *visit, void *context,
                       GError **error);
