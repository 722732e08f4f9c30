/* What the main thread hands to the store for one round of writing, and what it gets back. */
#pragma once

#include "collect/control/burst_timer.h"
#include "collect/options/record_options.h"
#include "collect/snapshot/process_state.h"
#include "collect/translation/translator.h"

/* The order matters: from ROUND_USUAL on, each kind does all that the one before it does. */
enum round_kind {
    ROUND_OPENING,  /* only creates the file, which is quick */
    ROUND_CUTTING,  /* only cuts pieces, and does not commit */
    ROUND_USUAL,    /* also takes snapshots, and commits */
    ROUND_FLUSHING, /* also repeats until every retired process has been stored */
    ROUND_LAST      /* also finishes the file */
};

/*
 * A process is *retired* once the main thread will learn nothing more about it: because it has ended, or
 * because the recording has. The store then owns its struct process_state, and releases that after the last
 * snapshot.
 */
struct store_round {
    enum round_kind kind;
    struct recording_info info;    /* of the whole recording; its strings must outlast the store */
    GPtrArray *files;              /* every module_file so far */
    GArray *active;                /* the struct process_state of each process that is not retired */
    GArray *retired;               /* those of the processes retired since the last round that took any */
    struct translator *translator; /* NULL unless the processes are translated */
    uint64_t cpu_ns;               /* used by all recorded processes so far */
    struct moment start;           /* of the whole recording */
    struct moment end;             /* of the time that this round covers */
};

struct store_totals {
    bool written; /* the output file holds the recording */
    uint32_t processes;
    uint32_t armed_processes; /* among those that are retired and stored */
    uint32_t threads;
    unsigned waiting; /* retired processes that need another round */
    struct usage usage;
    bool has_losses;
    struct trace_outcome traces;
    unsigned rotations;
    bool is_full;                /* --max-size is reached, so only the last round should follow */
    uint64_t cutting_spacing_ns; /* how often the store wants a round that cuts pieces */
};
