/*
 * Owns the recording, and writes it on a thread of its own, so that no target waits for the disk or for a
 * line table. Work comes in rounds, one at a time.
 */
#pragma once

#include "collect/control/burst_timer.h"
#include "collect/options/record_options.h"
#include "collect/snapshot/snapshot.h"
#include "collect/store/cut_rate.h"
#include "collect/store/output_file.h"
#include "collect/store/ready_file.h"
#include "collect/trace/trace_queue.h"

enum round_kind {
    ROUND_OPENING, /* it is quick, and just brings the recording into being */
    ROUND_CUTTING, /* only pieces, and no commit */
    ROUND_USUAL,
    ROUND_FLUSHING, /* it goes on until every departure is stored, like the next */
    ROUND_LAST
};

struct store_round {
    enum round_kind kind;
    struct recording_info info; /* its strings must outlast the store */
    GPtrArray *files;           /* every module_file so far */
    GArray *active;             /* of the processes that stay for the next round, */
    GArray *retired;            /* and of those that do not: the store closes their arenas and rosters */
    uint64_t cpu_ns;
    struct moment start; /* of the whole recording */
    struct moment end;
};

struct store_totals {
    bool written; /* the recording exists */
    uint32_t processes;
    uint32_t armed_processes; /* among those that have departed */
    uint32_t threads;
    unsigned waiting;
    struct usage usage;
    bool has_losses;
    struct trace_outcome traces;
    unsigned rotations;
    bool is_full; /* only the last round should follow */
    uint64_t cutting_spacing_ns;
};

/*
 * While no module has any of the regions that the options ask for, nothing can be counted and nothing is
 * written. `events` has a struct event for each number from 1. `ebpf` and `trace_queue` may be NULL.
 */
struct store *store_new(struct output_file *output_file, const struct control_request *request,
                        const struct record_options *options, const GPtrArray *events, struct ebpf *ebpf,
                        struct trace_queue *trace_queue, struct loss_counts *loss_counts,
                        struct cut_rate cut_rate);
void store_free(struct store *store);

/* Takes the round's arrays. Waits for the round before. */
void store_submit(struct store *store, const struct store_round *round);
bool store_is_busy(struct store *store);
/* The departures of earlier rounds that it still holds. */
unsigned store_count_waiting(struct store *store);
void store_wait(struct store *store);

/* As of the last round. False once writing has failed. */
bool store_check(struct store *store, struct store_totals *totals, GError **error);
/* After the last round: whether every wanted region was in some module. */
bool store_check_regions(struct store *store, GError **error);
