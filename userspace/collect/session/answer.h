/*
 * Answers a process that waits for the collector, in the same way whether it was attached to or launched.
 *
 * A process waits for one of two things. If it needs more of its arena, it waits for a new allowance. If it
 * has made an arena, or loaded or is about to unload a module, it raises the arena's `changes` and waits
 * until the collector acknowledges that number. It then runs the new code at once, so everything that has to
 * know of that code is told first:
 *
 *     1. The caller reads `changes`, and then lists the modules.
 *     2. answer_prepare() updates the code map, the BPF programs, the trace queue and the sites of --cti.
 *     3. The caller acknowledges, and calls answer_note_given().
 *
 * Steps 1 and 3 are where the two differ. An attach finds modules in /proc, and writes their gates as it
 * acknowledges. A launch is sent each module's file, and has one gate for all processes.
 */
#pragma once

#include "collect/session/session_state.h"

/* A process that waits makes no further change. So if an answer is outdated this often, it is not waiting. */
#define ANSWER_ATTEMPTS 4

/* What the caller has found out about a process. The modules are struct mapped_module. */
struct answer {
    const GArray *mappings;     /* all of the process's, or NULL to leave its code map as it is */
    const GArray *loaded;       /* the modules that its arena lists as loaded */
    GArray *ebpf_modules;       /* those, and any that it is about to list; see process_code_tell_ebpf() */
    const struct cti_task *cti; /* NULL if no site is to be patched */
    /* If not 0, a throttle_start(). The time from then until the patching is charged to the process. */
    uint64_t charged_since;
};

/* The arena's `changes` now, or 0 if there is no arena yet. */
uint32_t answer_read_changes(const struct recorded_process *recorded);
/* Whether the process has made changes that are not acknowledged. */
bool answer_is_due(const struct recorded_process *recorded);
/* The caller may acknowledge if cti_is_done() holds for the result. */
enum cti_outcome answer_prepare(struct session *session, struct recorded_process *recorded,
                                const struct answer *answer);
void answer_note_given(struct recorded_process *recorded, uint32_t changes);

/* False if memory is so short that the process has been told to stop. The caller must then retire it. */
bool answer_allowance(struct session *session, struct recorded_process *recorded);
/* For slow work that holds up the main loop: if a poll is late, it answers those that wait for an allowance.
 */
void answer_while_busy(void *data);

/*
 * A launched process that asks about its seccomp filters may make no system call, so it cannot wake the
 * collector. It tends to ask again as it grows, so for a second afterwards this is called at short intervals.
 */
#define QUICK_ANSWER_INTERVAL (5 * NS_PER_MS)
void answer_growing_processes(struct session *session);
