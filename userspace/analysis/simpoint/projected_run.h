/*
 * What is kept of a run's intervals in order to find its phases. A long run's basic block vectors would not
 * fit in memory, so each is projected (projection.h) as it is read. project_recording.h and project_bb_file.h
 * make one of these.
 */
#pragma once

#include "analysis/bbv/vectors.h"
#include "analysis/simpoint/bb_reader.h"
#include "analysis/simpoint/projection.h"

#define PROJECTED_RUN_MAX_INTERVALS 2000000
#define PROJECTED_RUN_MAX_BLOCKS 16000000 /* different ids in a .bb file */

/*
 * A moment in a run, in a form that a simulator can find: when the block at `address` starts for the
 * `count`th time.
 */
struct address_marker {
    const struct module *module;
    uint64_t address; /* of the dormant body, in the module's file */
    uint64_t count;
    bool exact;  /* if not, it is only near the boundary that it stands for */
    bool shared; /* the block also ran outside the chosen region, and `count` lacks those times */
};

/* An interval that has instructions. */
struct run_interval {
    uint64_t index; /* among all intervals, including the empty ones */
    uint64_t start; /* the instructions before it */
    uint64_t instructions;
    uint64_t offset; /* in a .bb file */
};

/* What a recording tells about an interval, and a .bb file does not. */
struct interval_detail {
    uint64_t start_ns; /* since the recording began */
    uint64_t end_ns;
    const char *function; /* the symbol with the most instructions */
    struct address_marker start;
    uint64_t metrics[METRIC_COUNT];
};

typedef struct projected_run {
    uint32_t seed;
    GArray *intervals;   /* at least one, in the order of time */
    GArray *projections; /* for each interval: its vector, scaled to a sum of 1 and projected */
    uint64_t instructions;

    /* If it is of a recording, which must outlive it. Otherwise these are NULL or 0. */
    const struct recording *recording;
    const char *region; /* or NULL */
    GArray *details;    /* for each interval */
    struct address_marker end;
    uint64_t metrics[METRIC_COUNT];
    uint32_t threads; /* that counted something */
    uint32_t processes;
    bool by_ticks;    /* ticks cut some of the intervals */
    bool lacks_clock; /* the cause of that is the lack of a --dbmbpf=bbv build, and not a rotation */

    /* Of a .bb file: */
    struct bb_reader *reader;
    GHashTable *profile; /* from a block id, as a pointer, to a uint64_t: its instructions in the whole run */
    uint64_t empty_intervals;
} ProjectedRun;

void projected_run_free(struct projected_run *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProjectedRun, projected_run_free)

static inline const struct run_interval *run_interval_at(const struct projected_run *run, uint32_t index)
{
    return &g_array_index(run->intervals, struct run_interval, index);
}

static inline const struct interval_detail *run_detail_at(const struct projected_run *run, uint32_t index)
{
    return &g_array_index(run->details, struct interval_detail, index);
}

/* The marker at which an interval starts. The index after the last gives the end of the run. */
static inline const struct address_marker *run_marker_at(const struct projected_run *run, uint32_t index)
{
    return index < run->details->len ? &run_detail_at(run, index)->start : &run->end;
}

/* These two are for the code that fills a run. */
struct projected_run *projected_run_new(uint32_t seed);
/* Adds an interval, and returns its projection, which is still zero. Returns NULL at a limit. */
struct projected_vector *projected_run_add(struct projected_run *run, uint64_t instructions, uint64_t offset,
                                           GError **error);
