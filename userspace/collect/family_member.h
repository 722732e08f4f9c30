/* One process of a launch, and the answers that it may be waiting for. */
#pragma once

#include "collect/rendezvous.h"
#include "collect/session.h"

/* Outlives its process, since a child may speak up after its parent has gone. */
struct member {
    uint64_t identity;
    uint32_t id;      /* in the recording, or 0 */
    uint32_t changes; /* the last that were acknowledged */
    GPtrArray *files;
    struct target *target; /* NULL once it is retired, or if it was turned away */
    int memory;            /* with --cti, while it has a target; otherwise -1 */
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
    struct rendezvous *rendezvous;
    enum switching switching;
    uint64_t answered_at; /* the time stamp at which no process was last known to be waiting */
};

/* Those in its arena whose files have not come. */
uint32_t member_unheard_modules(const struct member *member);
/* For `memory`. */
int member_open_memory(const struct answering *answering, const struct target *target);
/* Catches up with its modules, and lets it go on. False if that is to be tried again. */
bool member_answer(const struct answering *answering, struct member *member);
