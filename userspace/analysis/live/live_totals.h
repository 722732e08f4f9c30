/*
 * Running totals by program and region, for `top` and `record --listen`.
 *
 * They come from summaries of a recording that is still being written. Two things make that more than copying
 * the latest summary:
 *
 * - The recording may be rotated. Each file counts from zero, so the totals carry over what the earlier files
 *   held. Files that were closed since the last update are read to their end first.
 * - A total must never fall, since Prometheus would take that for a restart. But an estimate can be revised
 *   downwards. The total then stands still until the estimate has caught up with it.
 */
#pragma once

#include "analysis/live/live_summary.h"

/* Any further pairs of program and region are summed in one more, whose names are both LIVE_OVERFLOW. */
#define LIVE_MAX_REGIONS 1000
#define LIVE_MAX_NAME 200 /* characters */
#define LIVE_OVERFLOW "(other)"
/* A kind of loss: a file was dropped or replaced before its end could be read. */
#define LIVE_LOST_FILES "files"

struct running_total {
    uint64_t value;   /* what is shown: the highest that earlier + current has been */
    uint64_t earlier; /* in the files before the current one */
    uint64_t current; /* in the latest summary of the current file */
};

/* One region, summed over the processes of one program. Its two names are printable, and unique as a pair. */
struct live_region {
    char *program;
    char *name;
    struct running_total totals[FIGURE_COUNT];
    bool is_estimated; /* some part of its totals was ever estimated */
    bool lacks_counts; /* in the current file it has only entries and time */
};

struct live_loss {
    char *kind;
    struct running_total total;
};

/*
 * Returns a new summary of the file at `path`. Unless it `is_current`, the file is an earlier one of a
 * rotated series, which will not be read again.
 */
typedef struct live_summary *summary_getter(void *data, const char *path, bool is_current, GError **error);

typedef struct live_totals {
    GPtrArray *regions; /* of struct live_region, in the order in which they appeared */
    GPtrArray *losses;  /* of struct live_loss, in the same order */
    struct running_total recorded_ns;
    unsigned running_processes;
    struct live_summary *summary; /* the latest, or NULL if the last update got none */

    /* The state of the updates: */
    char *path;
    int64_t since_us;
    summary_getter *get_summary;
    void *getter_data;
    GHashTable *region_of_names; /* by "PROGRAM\nREGION" */
    /*
     * Each process's name when it was first seen in the current file. If a change of name were followed, the
     * process's counts would move to another total and be counted twice.
     */
    GHashTable *program_of_process;
    int64_t started_us; /* of the current file, or 0 */
    int64_t ended_us;   /* of that file, or 0 if it was not finished when it was last read */
} LiveTotals;

/*
 * Files that began before `since_us` are ignored. With 0, the totals start from the file that is at `path` at
 * the first update. `data` is passed to the getter.
 */
struct live_totals *live_totals_new(const char *path, int64_t since_us, summary_getter *get_summary,
                                    void *data);
void live_totals_free(struct live_totals *live);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LiveTotals, live_totals_free)

/*
 * Reads the recording again. A failure loses nothing, and the next call may succeed: during a rotation there
 * is briefly no file.
 */
bool live_totals_update(struct live_totals *live, GError **error);
