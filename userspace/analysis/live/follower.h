/*
 * Follows a recording that is being written, from file to file if it is rotated, and keeps running totals by
 * program and region. No total ever falls: after an estimate is revised downwards, it waits for that to catch
 * up.
 */
#pragma once

#include "analysis/live/reading.h"

/* Beyond so many, all further pairs of program and region share one meter. */
#define FOLLOWER_MAX_METERS 1000
#define FOLLOWER_MAX_NAME 200
#define FOLLOWER_OVERFLOW "(other)"
/* A kind of loss: a file was dropped or replaced before its end could be read. */
#define FOLLOWER_LOST_FILES "files"

struct total {
    uint64_t value;
    uint64_t earlier; /* in the files before the current one */
    uint64_t current;
};

/* Its names are printable, and no two meters have the same. */
struct meter {
    char *program;
    char *region;
    struct total totals[FIGURE_COUNT];
    bool is_estimated; /* some part of it, ever */
    bool lacks_counts; /* in the current file it has only entries and time */
};

struct loss_meter {
    char *kind;
    struct total total;
};

/* Unless it `is_current`, the file is an earlier one of a series, and is read only once. */
typedef struct reading *reading_getter(void *data, const char *path, bool is_current, GError **error);

typedef struct follower {
    GPtrArray *meters; /* in the order in which they came */
    GPtrArray *losses; /* struct loss_meter, likewise */
    struct total recorded_ns;
    unsigned running_processes;
    struct reading *reading; /* the last, or NULL if that failed */

    /* Its own: */
    char *path;
    int64_t since_us;
    reading_getter *get_reading;
    void *getter_data;
    GHashTable *meter_of_names;
    GHashTable *program_of_process; /* in the current file: a name that changed would take counts with it */
    int64_t started_us;             /* of the current file, or 0 */
    int64_t ended_us;               /* or 0 if it was not finished when it was last read */
} Follower;

/* Recordings that began before `since_us` are ignored. With 0, it begins with the file that is there. */
struct follower *follower_new(const char *path, int64_t since_us, reading_getter *get_reading, void *data);
void follower_free(struct follower *follower);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Follower, follower_free)

/* A failure loses nothing, and the next call may succeed: between two files there is none. */
bool follower_update(struct follower *follower, GError **error);
