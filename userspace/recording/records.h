/* What a recording holds, as both its writer and its reader see it. Any string may be NULL for the writer. */
#pragma once

#include "layout/histogram.h"

#include <stdbool.h>
#include <stdint.h>

#define RECORDING_DEFAULT_PATH "dbmbpf.data"
#define RECORDING_SAMPLES 8
#define RECORDING_MAX_DEPTH 1024
#define RECORDING_MAX_EVENTS 16

/* The numbers of the enums here are part of the file format. */
enum recording_mode {
    MODE_EXACT = 0,
    MODE_EVERY = 1,   /* a random one execution in `every` */
    MODE_SAMPLED = 2, /* in bursts, if there are twins */
    MODE_COUNT,
};

enum recording_scope {
    SCOPE_PID = 0,
    SCOPE_COMMAND = 1,
    SCOPE_MACHINE = 2,
    SCOPE_CGROUP = 3,
    SCOPE_COUNT,
};

struct recording_info {
    int64_t started_us; /* since 1970 */
    uint64_t duration_ns;
    enum recording_scope scope;
    const char *command; /* SCOPE_COMMAND */
    uint32_t pid;        /* SCOPE_PID */
    const char *cgroup;  /* SCOPE_CGROUP */
    enum recording_mode mode;
    uint32_t every; /* MODE_EVERY */
    /* MODE_SAMPLED, as fractions: */
    double budget;      /* the overhead allowed */
    double burst_share; /* of the time so far */
    double overhead;    /* the collector's estimate so far */
    const char *host;
    uint64_t tsc_hz;
    uint32_t tick_hz;          /* 0 if there were no ticks, */
    const char *why_no_ticks;  /* and then why, as in "recorded without privileges" */
    const char *region_filter; /* the names given to --region, joined by ", " */
    uint64_t interval;         /* the instructions that one should have; 0 if there are none */
    bool has_targets;          /* record --cti */
    bool has_traces;           /* record --trace */
    const char *trace_filter;  /* as in "--trace-window 1M:99M", if not all that was counted was traced */
    const char *ending;        /* as in "the command exited with status 0" */
};

/* What one collector wrote. A merged recording holds several. */
struct recording_source {
    uint32_t id;          /* from 1 up in a merged recording; otherwise 0 */
    const char *identity; /* random, and the same in every copy */
    const char *path;     /* only a label */
    const char *host;
    bool finished;
    int64_t started_us;
    uint64_t duration_ns;
    uint32_t tick_hz; /* as recorded: its ticks are stored at the rate of the whole recording */
    double burst_share;
};

/* A perf event, other than the clock, that ticks once in `period` occurrences. */
struct recording_event {
    uint32_t id;
    const char *name; /* as given to -e */
    uint64_t period;
    bool is_instructions; /* those retired in user code: estimates then use it */
};

struct recording_process {
    uint32_t id;
    uint32_t parent; /* the `id` of the process that started it, or 0 if that is not in the recording */
    uint32_t pid;
    const char *name;
    bool whole;          /* code outside regions was counted too */
    bool still_running;  /* when the recording stopped */
    uint64_t counted_ns; /* wall time */
    uint32_t source;
};

struct recording_thread {
    uint32_t id;
    uint32_t process;
    uint32_t tid;
    const char *name;
    uint32_t sharers; /* ended threads whose counts it also holds */
};

/*
 * What one thread did while one chain of regions, its context, was open; or a sample of that. A sample has
 * its context as `parent`, the same thread and region, and only `entries` and `cycles` besides.
 */
struct recording_set {
    uint32_t id;
    uint32_t thread;
    uint32_t parent;          /* a set of the same thread with a lower number; 0 in a root set */
    uint64_t region;          /* the innermost one's hash; REGION_NONE in a root set */
    uint32_t sample;          /* 0, or from 1 to RECORDING_SAMPLES */
    uint64_t entries;         /* a context's include those of its samples */
    uint64_t counted_entries; /* those whose executions are in its own counters */
    uint64_t cycles;          /* while this set, and neither one inside it nor a sample, was in use */
    bool inherited;           /* another thread, in these regions, started this one or gave it work */
    bool open_at_start;
    bool open_at_end;
};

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
    uint32_t set;   /* a context; 0 if the thread had none */
    uint32_t event; /* 0 for the clock */
    enum tick_place place;
    uint32_t module; /* for a block; for TICK_OTHER, if it lies in an annotated module; otherwise 0 */
    uint32_t block;  /* index into the module's `blocks` */
    /* For TICK_OTHER, as far as they are known: */
    const char *file;
    const char *function; /* see elf/symbols.h */
    uint64_t address;     /* the function's */
    uint64_t count;
};

/*
 * What one thread counted between two cuts. Its last counts are in no piece: they are what its sets' counters
 * hold beyond its pieces.
 *
 * Pieces that the thread's own clock cut come first. If one that a tick cut follows them, that one starts
 * from zero again, and so holds all that they do.
 */
struct recording_piece {
    uint32_t thread;
    uint64_t start; /* time stamp counter cycles since the recording began */
    uint64_t end;
    bool by_clock; /* a thread's first such piece is empty, and only tells when it began */
    /* If `module` is not 0, the thread was about to run this block, and no other function was in mid-flight.
     */
    uint32_t module;
    uint32_t first_slot; /* of the function, in the module */
    uint32_t block;      /* in the function */
};

/* How often an indirect site went to one target. Several rows may be about the same pair, and add up. */
struct recording_transfer {
    uint32_t id;
    uint32_t set;
    uint32_t module;
    uint64_t site; /* the instruction's address in the dormant body */
    /* The target, which is never in a twin. */
    uint32_t target_module;      /* if it lies in a function that has a note; otherwise 0, and then: */
    const char *target_file;     /* or a label such as "[anonymous code]" */
    const char *target_function; /* as far as it is known, see elf/symbols.h */
    uint64_t target_offset;      /* from the start of that function */
    uint64_t target_address;     /* in the file; in the process if there is no file */
    uint64_t count;
    uint64_t repeats; /* of those, the times that the site had last gone there too, in this thread */
};

/* Where a process that was traced loaded a module. See struct trace_load. */
struct recording_load {
    uint32_t process;
    uint32_t index;
    uint32_t module;
    uint64_t bias;
    uint64_t time;
};

/* See recording/trace_frame.h. A stream's frames are stored in order. */
struct recording_frame {
    uint32_t stream;
    uint64_t time; /* of its first chunk */
    uint32_t chunks;
    uint32_t size;
    uint32_t stored; /* its size when compressed */
};
