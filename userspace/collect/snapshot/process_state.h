/*
 * What the main thread knows about a recorded process at one moment, and hands to the store for a snapshot.
 */
#pragma once

#include "collect/modules/code_map.h"
#include "collect/snapshot/thread_list.h"
#include "collect/system/moment.h"

/* A copy shares `arena`, `thread_list` and `code` with the original. Both threads may use those at once. */
struct process_state {
    uint32_t id;     /* the process's number in the recording */
    uint32_t parent; /* the `id` of its parent, or 0 */
    pid_t pid;
    char name[THREAD_NAME_SIZE];
    int arena; /* -1 until the process is armed */
    struct thread_list *thread_list;
    struct code_map *code;
    GPtrArray *files; /* the module_file, or NULL, for each entry of the arena's table of modules */
    bool has_markers; /* in some module that it has mapped; known before it is armed */
    struct moment start;
    struct moment end; /* the present, if the process has not ended */
    bool still_running;
    bool is_translated; /* its modules are the translator's, and `files` stays empty */
};

/*
 * Call after the last snapshot. Frees all that the state holds, and the counters of a process that runs on.
 */
void process_state_release(struct process_state *process);
