/*
 * What a live view needs from one look at a recording: a few figures for each process and region.
 *
 * Making those means decoding the code of the recorded programs, which is not trusted, so an unprivileged
 * worker does it. A summary therefore exists in two forms. The worker makes it as bytes, and the process that
 * keeps the totals parses those bytes, without trusting them either.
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
    FIGURE_READ_BYTES, /* this and the next include copies */
    FIGURE_WRITTEN_BYTES,
    FIGURE_BYTES, /* 0 in a summary: live_totals.c adds it up from the two before */
    FIGURE_SELF_INSTRUCTIONS,
    FIGURE_SELF_BYTES,
    FIGURE_COUNT,
};

struct summary_row {
    uint32_t process; /* its ID within the file, not its PID */
    const char *program;
    const char *region;
    bool is_estimated; /* also true if it has no counts */
    bool has_counts;
    uint64_t figures[FIGURE_COUNT];
};

struct summary_loss {
    const char *name;
    uint64_t count;
};

typedef struct live_summary {
    GBytes *bytes; /* what was parsed; all strings point into it */
    int64_t started_us;
    uint64_t duration_ns;
    bool finished;
    enum recording_mode mode;
    const char *ending; /* why the recording ended */
    unsigned running_processes;
    GArray *rows;   /* of struct summary_row */
    GArray *losses; /* of struct summary_loss */
    /*
     * The processor time that making it took, by which callers pace themselves. It is 0 if the file's modules
     * had to be parsed first, since that costs far more than later summaries will.
     */
    uint64_t cost_ns;
} LiveSummary;

/* Keeps the parsed modules and decoded functions from one summary of a file to the next. Starts as {0}. */
struct summary_cache {
    struct recording *recording;
    struct join *join;
};

/*
 * Appends a summary of the recording to `output`, as bytes. `cache` may be NULL. Errors do not name the file.
 */
bool live_summary_make(struct summary_cache *cache, const struct recording_descriptors *descriptors,
                       GByteArray *output, GError **error);

/* Fails if the bytes are malformed. */
struct live_summary *live_summary_parse(GBytes *bytes, GError **error);
void live_summary_free(struct live_summary *summary);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LiveSummary, live_summary_free)
