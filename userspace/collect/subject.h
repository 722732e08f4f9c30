/* An annotated process that was not launched, from when it is found until it is left alone again. */
#pragma once

#include "collect/arena_owners.h"
#include "collect/members.h"
#include "collect/session.h"
#include "collect/switchboard.h"

/* What all subjects share. */
struct attachment {
    struct session *session;
    struct members *members;
    struct switchboard *switchboard;
    struct arena_owners *arena_owners;
};

struct subject {
    struct attachment *attachment;
    struct remote *remote;
    bool is_checked;
    bool is_anothers;      /* another collector has it, or will */
    struct target *target; /* NULL, like the next, until it is armed */
    struct line *line;
    uint32_t changes;     /* the last that were answered */
    uint32_t old_modules; /* in the arena before this recording */
    unsigned refusals_tallied;
    uint64_t arenas_made; /* by the process, when its arena was last looked for */
    bool keeps_arena;     /* see control_request */
    bool is_short_of_memory;
    bool has_lowered_gates;
    bool may_have_switches; /* that are on, for this recording or from an earlier one */
    struct switch_progress switching;
    bool is_unfinished;   /* its arming, or an answer, is to go on as soon as the others have had theirs */
    bool is_put_off;      /* it has news, but has had its share of time */
    uint64_t answered_at; /* the time stamp at which it was last known not to be waiting */
    GError *why_no_arena;

    /* The finder's: */
    uint64_t waits_until; /* the time stamp before which it cannot have run without a request */
    uint64_t eager_since_ns;
    uint64_t next_look_ns;
    bool was_new;         /* when its arming began */
    bool must_have_arena; /* it is known to have gone on to count */
};

/* Takes `remote`. */
struct subject *subject_new(struct attachment *attachment, struct remote *remote);
/*
 * Stops its counting, or lets it go on if it is waiting, and hands its target over to the store. The process
 * stays locked against other collectors until subject_free().
 */
void subject_leave(struct subject *subject);
void subject_free(struct subject *subject);

/*
 * For a subject whose `control` is known. Whatever can be refused beforehand is refused here, with the
 * process left as it was. `is_new` if it was not there when the recording began.
 */
bool subject_check(struct subject *subject, bool is_new, GError **error);
/* Whether it was forked with this recording's request. */
bool subject_has_request(const struct subject *subject);
/* Whether it cannot count because of its recorded parent's filter. That parent's arena has the loss. */
bool subject_is_child_of_sandbox(const struct subject *subject);
/* False without an error if `is_unfinished`. */
bool subject_arm(struct subject *subject, uint32_t parent, GError **error);

/* Catches up with an armed process, which may be waiting for that. Returns its enum control_failure. */
unsigned subject_answer(struct subject *subject, bool has_news);
