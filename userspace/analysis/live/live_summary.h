/*
 * What a live view needs of one look at a recording: figures by process and region. The process that decodes
 * the targets' code makes a reading as bytes, and the one that keeps the totals parses those without trust.
 */
#pragma once

#include "recording/reader.h"
#include "recording/sqlite/descriptors.h"

enum live_figure {
    FIGURE_ENTRIES,
    FIGURE_TIME_NS,
    FIGURE_INSTRUCTIONS,
    FIGURE_LOADS,
    FIGURE_STORES,
    FIGURE_READ_BYTES,
    FIGURE_WRITTEN_BYTES,
    FIGURE_BYTES, /* 0 in a reading */
    FIGURE_SELF_INSTRUCTIONS,
    FIGURE_SELF_BYTES,
    FIGURE_COUNT,
};

struct summary_row {
    uint32_t process;
    const char *program;
    const char *region;
    bool is_estimated;
    bool has_counts;
    uint64_t figures[FIGURE_COUNT];
};

struct summary_loss {
    const char *name;
    uint64_t count;
};

typedef struct live_summary {
    GBytes *bytes; /* holds the strings */
    int64_t started_us;
    uint64_t duration_ns;
    bool finished;
    enum recording_mode mode;
    const char *ending;
    unsigned running_processes;
    GArray *rows;
    GArray *losses;
    uint64_t cost_ns; /* of processor time; 0 for the first look at a file's modules, which costs far more */
} LiveSummary;

/* The parsed modules and decoded functions of the last recording. It starts as zeros. */
struct summary_cache {
    struct recording *recording;
    struct join *join;
};

/* Appends to `output`. `cache` may be NULL. Errors do not name the file. */
bool live_summary_make(struct summary_cache *cache, const struct recording_descriptors *descriptors,
                       GByteArray *output, GError **error);

struct live_summary *live_summary_parse(GBytes *bytes, GError **error);
void live_summary_free(struct live_summary *summary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LiveSummary, live_summary_free)
