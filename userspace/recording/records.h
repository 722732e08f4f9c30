/* What a recording holds, as both its writer and its reader see it. Any string may be NULL for the writer. */
#pragma once

#include "layout/histogram.h"

#include <stdbool.h>
#include <stdint.h>

#define RECORDING_DEFAULT_PATH "dbmbpf.data"

struct recording_info {
    int64_t started_us; /* since 1970 */
    uint64_t duration_ns;
    const char *command; /* NULL after an attach */
    uint32_t pid;        /* 0 after a launch */
    const char *host;
    uint64_t tsc_hz;
    uint32_t tick_hz;          /* 0 if there were no ticks, */
    const char *why_no_ticks;  /* and then why, as in "recorded without privileges" */
    const char *region_filter; /* the names given to --region, joined by ", " */
    const char *ending;        /* as in "the command exited with status 0" */
};

struct recording_process {
    uint32_t id;
    uint32_t pid;
    const char *name;
    bool whole;          /* code outside regions was counted too */
    bool still_running;  /* when the recording stopped */
    uint64_t counted_ns; /* wall time */
};

struct recording_thread {
    uint32_t id;
    uint32_t process;
    uint32_t tid;
    const char *name;
    uint32_t sharers; /* ended threads whose counts it also holds */
};

/* What one thread did while one chain of regions was open. */
struct recording_set {
    uint32_t id;
    uint32_t thread;
    uint32_t parent; /* a set of the same thread with a lower number; 0 in a root set */
    uint64_t region; /* the innermost one's hash; REGION_NONE in a root set */
    uint64_t entries;
    uint64_t cycles; /* while this set, and not one inside it, was in use */
    bool open_at_start;
    bool open_at_end;
};

/* These numbers are part of the file format. */
enum tick_place {
    TICK_TWIN = 0,    /* a block of a twin */
    TICK_DORMANT = 1, /* a block of a dormant body */
    TICK_OWN = 2,     /* dbmbpf's runtime and probes */
    TICK_OTHER = 3,   /* other user code */
    TICK_KERNEL = 4,
    TICK_PLACE_COUNT,
};

struct recording_ticks {
    uint32_t process;
    uint32_t set; /* 0 if the thread had none */
    enum tick_place place;
    uint32_t module;   /* for a block; for TICK_OTHER, if it lies in an annotated module; otherwise 0 */
    uint32_t block;    /* index into the module's `blocks` */
    const char *label; /* for TICK_OTHER, the file if it is known */
    uint64_t count;
};
