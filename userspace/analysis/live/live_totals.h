/*
 * Follows a recording that is being written, from file to file if it is rotated, and keeps running totals by
 * program and region. No total ever falls: after an estimate is revised downwards, it waits for that to catch
 * up.
 */
#pragma once

#include "analysis/live/live_summary.h"

/* Beyond so many, all further pairs of program and region share one meter. */
#define LIVE_MAX_REGIONS 1000
#define LIVE_MAX_NAME 200
#define LIVE_OVERFLOW "(other)"
/* A kind of loss: a file was dropped or replaced before its end could be read. */
#define LIVE_LOST_FILES "files"

struct running_total {
    uint64_t value;
    uint64_t earlier; /* in the files before the current one */
    uint64_t current;
};

/* Its names are printable, and no two meters have the same. */
struct live_region {
    char *program;
    char *name;
    struct running_total totals[FIGURE_COUNT];
    bool is_estimated; /* some part of it, ever */
    bool lacks_counts; /* in the current file it has only entries and time */
};

struct live_loss {
    char *kind;
    struct running_total total;
};

/* Unless it `is_current`, the file is an earlier one of a series, and is read only once. */
typedef struct live_summary *summary_getter(void *data, const char *path, bool is_current, GError **error);

typedef struct live_totals {
    GPtrArray *regions; /* in the order in which they came */
    GPtrArray *losses;  /* struct live_loss, likewise */
    struct running_total recorded_ns;
    unsigned running_processes;
    struct live_summary *summary; /* the last, or NULL if that failed */

    /* Its own: */
    char *path;
    int64_t since_us;
    summary_getter *get_summary;
    void *getter_data;
    GHashTable *region_of_names;
    GHashTable *program_of_process; /* in the current file: a name that changed would take counts with it */
    int64_t started_us;             /* of the current file, or 0 */
    int64_t ended_us;               /* or 0 if it was not finished when it was last read */
} LiveTotals;

/* Recordings that began before `since_us` are ignored. With 0, it begins with the file that is there. */
struct live_totals *live_totals_new(const char *path, int64_t since_us, summary_getter *get_summary,
                                    void *data);
void live_totals_free(struct live_totals *live);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LiveTotals, live_totals_free)

/* A failure loses nothing, and the next call may succeed: between two files there is none. */
bool live_totals_update(struct live_totals *live, GError **error);
