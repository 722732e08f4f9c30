/*
 * A recording's basic block vectors, one interval at a time.
 *
 * A vector says how many instructions each block executed in the interval. Intervals are made by joining the
 * periods of timeline.h until they are long enough, so together they add up to the report's counts. Blocks
 * get their ids from the totals, before the first interval is read.
 */
#pragma once

#include "analysis/mix/metric.h"
#include "recording/reader.h"

struct vector_selection {
    const char *region; /* only this region and those inside it; NULL for all that was counted */
    bool global;        /* all threads together */
};

/*
 * Whether some code lacks the instruction clock of --dbmbpf=bbv. If none does, ticks cut intervals only after
 * a rotation.
 */
bool vectors_lack_clock(const struct recording *recording);

/* A block that ran in the selection, and has instructions. */
struct vector_block {
    const struct module *module;
    const char *module_name; /* its brief_path(), since the folder differs from machine to machine */
    const struct block *block;
    uint32_t instructions; /* of one execution, without the elements of a rep */
    uint64_t executions;   /* in the whole selection */
};

struct vector_entry {
    uint32_t id; /* of the block, from 1 */
    uint64_t executions;
    uint64_t instructions; /* never 0 */
};

/* An interval always has at least one entry. */
struct interval {
    const struct thread *thread; /* NULL if the selection is global */
    uint64_t start_ns;           /* since the recording began */
    uint64_t end_ns;
    bool by_clock;    /* cut by the instruction clock and not by ticks, as in struct thread_period */
    bool is_last;     /* no cut ended it, so it may be short */
    uint32_t next_id; /* the block that the thread ran right after it, or 0 if that is not known */
    const struct vector_entry *entries; /* in the order of their ids */
    uint32_t entry_count;
    uint64_t metrics[METRIC_COUNT];
};

typedef struct vectors Vectors;

static inline bool vectors_are_recorded(const struct recording *recording)
{
    return recording->info.interval != 0 && recording->info.mode == MODE_EXACT;
}

/* Fails if the recording has no intervals, or no such region. */
struct vectors *vectors_open(const struct recording *recording, const struct vector_selection *selection,
                             GError **error);
void vectors_free(struct vectors *vectors);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Vectors, vectors_free)

uint32_t vectors_block_count(const struct vectors *vectors);
const struct vector_block *vectors_block(const struct vectors *vectors, uint32_t id);

/* The threads that have intervals, by process and then by thread, in the order of their creation. */
const GPtrArray *vectors_threads(const struct vectors *vectors);

/*
 * Each thread's intervals come together, and in order. An interval is valid until the next call. Returns NULL
 * at the end, and after an error.
 */
const struct interval *vectors_next(struct vectors *vectors, GError **error);
