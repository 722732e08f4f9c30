/* One process of a launch, and the answers that it may be waiting for. */
#pragma once

#include "collect/launch/launch_channel.h"
#include "collect/session/session.h"

/* Outlives its process, since a child may speak up after its parent has gone. */
struct launched_process {
    uint64_t identity;
    uint32_t id;      /* in the recording, or 0 */
    uint32_t changes; /* the last that were acknowledged */
    GPtrArray *files;
    struct recorded_process *recorded; /* NULL once it is retired, or if it was turned away */
    int memory;                        /* with --cti, while it has a target; otherwise -1 */
    struct switch_progress switching;
};

enum switching {
    SWITCH_NOTHING,
    SWITCH_ON,
    SWITCH_OFF,
};

/* What all members share. */
struct answering {
    struct session *session;
    struct launch_channel *launch_channel;
    enum switching switching;
    uint64_t answered_at; /* the time stamp at which no process was last known to be waiting */
};

/* Those in its arena whose files have not come. */
uint32_t launched_unheard_modules(const struct launched_process *launched);
/* For `memory`. */
int launched_open_memory(const struct answering *answering, const struct recorded_process *recorded);
/* Catches up with its modules, and lets it go on. False if that is to be tried again. */
bool launched_answer(const struct answering *answering, struct launched_process *launched);
