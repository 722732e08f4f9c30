/* What is kept of a run's intervals in order to find its phases: never their vectors. */
#pragma once

#include "analysis/bbv/vectors.h"
#include "analysis/simpoint/bb_reader.h"
#include "analysis/simpoint/projection.h"

#define PROJECTED_BBVS_MAX_INTERVALS 2000000
#define PROJECTED_BBVS_MAX_BLOCKS 16000000 /* different ids in a .bb file */

/* The moment at which a block starts for the `count`th time. */
struct address_marker {
    const struct module *module;
    uint64_t address; /* in the dormant body, and the file's own */
    uint64_t count;
    bool exact;  /* or else it is only near the boundary that it stands for */
    bool shared; /* the block also ran outside the chosen region, and `count` lacks those times */
};

/* An interval that has instructions. */
struct span {
    uint64_t index; /* among all intervals */
    uint64_t start; /* the instructions before it */
    uint64_t instructions;
    uint64_t offset; /* in a .bb file */
};

/* What only a recording tells of one. */
struct span_detail {
    uint64_t start_ns; /* since the recording began */
    uint64_t end_ns;
    const char *function; /* the symbol with the most instructions */
    struct address_marker start;
    uint64_t metrics[METRIC_COUNT];
};

typedef struct projected_bbvs {
    uint32_t seed;
    GArray *spans;       /* at least one, in the order of time */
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
} ProjectedBbvs;

/* Of all threads together. With a `region`, of that and those inside it. */
struct projected_bbvs *project_recording(const struct recording *recording, const char *region, uint32_t seed,
                                         GError **error);
/* "-" is standard input. */
struct projected_bbvs *project_bb_file(const char *path, uint32_t seed, GError **error);
void projected_bbvs_free(struct projected_bbvs *projected_bbvs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProjectedBbvs, projected_bbvs_free)

static inline const struct span *projected_bbvs_span(const struct projected_bbvs *projected_bbvs,
                                                     uint32_t index)
{
    return &g_array_index(projected_bbvs->spans, struct span, index);
}

static inline const struct span_detail *projected_bbvs_detail(const struct projected_bbvs *projected_bbvs,
                                                              uint32_t index)
{
    return &g_array_index(projected_bbvs->details, struct span_detail, index);
}

/* Where a span starts, or for the one after the last, where the run ends. */
static inline const struct address_marker *projected_bbvs_marker(const struct projected_bbvs *projected_bbvs,
                                                                 uint32_t index)
{
    return index < projected_bbvs->details->len ? &projected_bbvs_detail(projected_bbvs, index)->start
                                                : &projected_bbvs->end;
}

/* For the two sources. */
struct projected_bbvs *projected_bbvs_new(uint32_t seed);
/* Returns the new span's projection, which is zero. NULL past a limit. */
struct projection *projected_bbvs_add(struct projected_bbvs *projected_bbvs, uint64_t instructions,
                                      uint64_t offset, GError **error);
