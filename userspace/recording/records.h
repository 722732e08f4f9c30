/*
 * The rows of a recording, as both its writer and its reader see them. Rows refer to each other by their
 * `id`s, which start at 1. The writer takes NULL for any string, and stores it as "".
 */
#pragma once

#include "layout/histogram.h"

#include <stdbool.h>
#include <stdint.h>

#define RECORDING_DEFAULT_PATH "dbmbpf.data"
/* The identity of a part of a translated module (translate/parts.h) is its file's, this, and a random number.
 */
#define PART_IDENTITY_SEPARATOR "+"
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

/* Which processes were recorded: -p, a command, -a or --cgroup. */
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
    double budget;      /* the overhead that the user allows */
    double burst_share; /* the part of the time so far that was spent in bursts */
    double overhead;    /* the collector's estimate of the overhead so far */
    const char *host;
    uint64_t tsc_hz;           /* the rate of the cycles in all other rows */
    uint32_t tick_hz;          /* 0 if there were no ticks */
    const char *why_no_ticks;  /* in that case, as in "recorded without privileges" */
    const char *region_filter; /* the names given to --region, joined by ", " */
    uint64_t interval;         /* the instructions that an interval should have; 0 without intervals */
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
    uint32_t tick_hz; /* its own rate; its ticks have been thinned out to that of the whole recording */
    double burst_share;
};

/* A perf event, other than the clock, that ticks once in `period` occurrences. */
struct recording_event {
    uint32_t id;
    const char *name; /* as given to -e */
    uint64_t period;
    bool is_instructions; /* it counts instructions retired in user code, so estimates can use it */
};

struct recording_process {
    uint32_t id;
    uint32_t parent; /* the `id` of the process that started it, or 0 if that is not in the recording */
    uint32_t pid;
    const char *name;
    bool whole;          /* code outside regions was counted too */
    bool still_running;  /* when the recording stopped */
    uint64_t counted_ns; /* wall time */
    uint32_t source;     /* 0 unless the recording is merged */
};

struct recording_thread {
    uint32_t id;
    uint32_t process;
    uint32_t tid;
    const char *name;
    uint32_t sharers; /* the number of ended threads whose counts it also holds */
};

/*
 * What one thread did while one chain of regions, its context, was open. A *root* set is the one for no
 * region at all.
 *
 * A set may instead be a *sample*, which holds some of a context's executions. A sample has its context as
 * `parent`, the same thread and region, and otherwise only `entries` and `cycles`.
 */
struct recording_set {
    uint32_t id;
    uint32_t thread;
    uint32_t parent;          /* a set of the same thread with a lower number; 0 in a root set */
    uint64_t region;          /* the innermost one's hash; REGION_NONE in a root set */
    uint32_t sample;          /* 0, or from 1 to RECORDING_SAMPLES */
    uint64_t entries;         /* how often the region was entered; a context's number includes its samples' */
    uint64_t counted_entries; /* the entries whose executions are in its own counters */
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
    uint32_t block;  /* index into the module's `blocks`; in a part, `address` is the tick's own instead */
    /* For TICK_OTHER, as far as they are known: */
    const char *file;
    const char *function; /* see elf/symbols.h */
    uint64_t address;     /* the function's */
    uint64_t count;
};

/*
 * What one thread counted between two cuts. Its last counts are in no piece: they are what its sets' counters
 * hold beyond the sum of its pieces.
 *
 * A thread's own clock may cut its pieces, or else the collector does at its ticks. Those that the clock cut
 * come first. If a piece that the collector cut follows them, it starts from zero again, and so includes all
 * their counts.
 */
struct recording_piece {
    uint32_t thread;
    uint64_t start; /* time stamp counter cycles since the recording began */
    uint64_t end;
    bool by_clock; /* a thread's first such piece is empty, and only tells when it began */
    /* If `module` is not 0, the cut came just before this block, and no other function was partly run. */
    uint32_t module;
    uint32_t first_counter; /* of the function, in the module */
    uint32_t block;         /* in the function */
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
    uint64_t repeats; /* how many of `count` went where the site had gone the time before, in this thread */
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
