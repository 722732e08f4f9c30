/*
 * One annotated process of a launch, and its answers (collect/session/answer.h).
 *
 * A launched process sends a message for its arena and one for each module's file. It waits for an answer
 * only if the request says so, since plain counting needs nothing from the collector.
 */
#pragma once

#include "collect/launch/gate_page.h"
#include "collect/session/session_state.h"

/* What to do with the processes' indirect sites. */
enum cti_goal {
    CTI_LEAVE_ALONE, /* without --cti, and once the sites have been turned off again */
    CTI_TURN_ON,
    CTI_TURN_OFF,
};

/* What all processes of a launch share. */
struct launch_context {
    struct session *session;
    struct gate_page *page;
    enum cti_goal cti_goal;
    uint64_t answered_at; /* the last time stamp at which no process was known to be waiting */
};

/* It is kept after its process has ended, since a child's message may come later and refer to it. */
struct launched_process {
    uint64_t identity; /* of its arena, by which messages name it */
    uint32_t id;       /* its number in the recording, or 0 */
    GPtrArray *files;  /* the struct module_file, or NULL, for each entry in the arena's table so far */
    struct recorded_process *recorded; /* NULL once it is retired, or if it was refused */
    int memory; /* its /proc/PID/mem, with --cti and until it is retired; otherwise -1 */
    struct cti_progress cti_progress;
};

/* How many modules its arena lists whose files have not arrived. */
uint32_t launched_count_unsent_modules(const struct launched_process *launched);
/* Returns the value for `memory`. If the memory is needed and cannot be opened, that is counted as a loss. */
int launched_open_memory(const struct launch_context *context, const struct recorded_process *recorded);
/* Catches up with the process's modules, and lets it go on. False if that is to be tried again. */
bool launched_answer(const struct launch_context *context, struct launched_process *launched);
