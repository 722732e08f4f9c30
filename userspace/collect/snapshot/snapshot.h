/* Copies what a process has counted from its arena to the recording, leaving out what has not changed. */
#pragma once

#include "collect/kernel/ebpf.h"
#include "collect/options/record_options.h"
#include "collect/snapshot/thread_list.h"
#include "collect/system/moment.h"

/* A process at one moment. */
struct process_state {
    uint32_t id;
    uint32_t parent; /* its `id`, or 0 */
    pid_t pid;
    char name[THREAD_NAME_SIZE];
    int arena; /* -1 until the process is armed */
    struct thread_list *thread_list;
    struct code_map *code;
    GPtrArray *files; /* the module_file, or NULL, for each of the arena's modules */
    struct moment start;
    struct moment end; /* or now, if it has not ended */
    bool still_running;
};

/* After the last snapshot: frees all that it holds, and the counters of a process that goes on. */
void process_state_release(struct process_state *process);

/* What all snapshots of a recording share. */
struct ledger {
    struct recording_writer *writer;
    struct loss_counts *loss_counts;
    struct resolver *resolver;
    const struct control_request *request;
    GArray *modules;           /* the recording's uint32_t number for each module_file, or 0 */
    GHashTable *without_clock; /* the numbers of the modules that have a twin which does not keep it */
    struct moment start;       /* of the current file */
    uint32_t threads;
    uint32_t sets;
    uint32_t transfers;
    uint64_t entries;
    bool has_losses;
    struct trace_outcome traces;
};

/* The recording's number for a module_file's, or 0. */
static inline uint32_t ledger_module(const struct ledger *ledger, uint32_t file_number)
{
    return file_number ? g_array_index(ledger->modules, uint32_t, file_number - 1) : 0;
}

/* What has been written about one process. */
struct history *history_new(bool rotates);
void history_free(struct history *history);
bool history_was_armed(const struct history *history);
/* The number in the recording of the arena's thread `owner` - 1, or 0. */
uint32_t history_thread(const struct history *history, uint32_t owner);
/* Why the last snapshot was incomplete, or NULL. */
const char *history_trouble(const struct history *history);
/* Before a file is finished that another is to follow, and then once that one is open. */
void history_note_cut(const struct history *history, struct ledger *ledger, uint32_t process);
void history_restart(struct history *history);

/* Adds the pieces since the last call; see collect/snapshot/pieces.h. Returns whether the process has rings.
 */
bool snapshot_cut(struct ledger *ledger, struct history *history, const struct process_state *process,
                  bool is_tick, bool is_last);
/* `counts`: the process's new struct ebpf_count, or NULL. It goes as far as the process's turn allows. */
void snapshot_take(struct ledger *ledger, struct history *history, const struct process_state *process,
                   const GArray *counts);
