/* What is kept of a run's intervals in order to find its phases: never their vectors. */
#pragma once

#include "analysis/bbv/vectors.h"
#include "analysis/simpoint/bb_reader.h"
#include "analysis/simpoint/projection.h"

#define PROJECTED_RUN_MAX_INTERVALS 2000000
#define PROJECTED_RUN_MAX_BLOCKS 16000000 /* different ids in a .bb file */

/* The moment at which a block starts for the `count`th time. */
struct address_marker {
    const struct module *module;
    uint64_t address; /* in the dormant body, and the file's own */
    uint64_t count;
    bool exact;  /* or else it is only near the boundary that it stands for */
    bool shared; /* the block also ran outside the chosen region, and `count` lacks those times */
};

/* An interval that has instructions. */
struct run_interval {
    uint64_t index; /* among all intervals */
    uint64_t start; /* the instructions before it */
    uint64_t instructions;
    uint64_t offset; /* in a .bb file */
};

/* What only a recording tells of one. */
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
    GArray *projections; /* of each span's vector, scaled to a sum of 1 */
    uint64_t instructions;

    /* Of a recording, which must outlive it; otherwise NULL: */
    const struct recording *recording;
    const char *region; /* or NULL */
    GArray *details;
    struct address_marker end;
    uint64_t metrics[METRIC_COUNT];
    uint32_t threads; /* that counted something */
    uint32_t processes;
    bool by_ticks;    /* they cut some of its intervals */
    bool lacks_clock; /* and that is for want of a --dbmbpf=bbv build, not for a rotation */

    /* Of a .bb file: */
    struct bb_reader *reader;
    GHashTable *profile; /* by id as a pointer: the uint64_t of its instructions */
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

/* Where a span starts, or for the one after the last, where the run ends. */
static inline const struct address_marker *run_marker_at(const struct projected_run *run, uint32_t index)
{
    return index < run->details->len ? &run_detail_at(run, index)->start : &run->end;
}

/* For the two sources. */
struct projected_run *projected_run_new(uint32_t seed);
/* Returns the new span's projection, which is zero. NULL past a limit. */
struct projected_vector *projected_run_add(struct projected_run *run, uint64_t instructions, uint64_t offset,
                                           GError **error);
