/* An annotated process that was not launched, from when it is found until it is left alone again. */
#pragma once

#include "collect/attach/arena_owners.h"
#include "collect/control/control_writer.h"
#include "collect/kernel/process_watch.h"
#include "collect/session/session.h"

/* What all subjects share. */
struct attachment {
    struct session *session;
    struct process_watch *process_watch;
    struct control_writer *control_writer;
    struct arena_owners *arena_owners;
};

struct attached_process {
    struct attachment *attachment;
    struct process_memory *process_memory;
    bool is_checked;
    bool is_anothers;                  /* another collector has it, or will */
    struct recorded_process *recorded; /* NULL, like the next, until it is armed */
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

/* Takes `process_memory`. */
struct attached_process *attached_new(struct attachment *attachment, struct process_memory *process_memory);
/*
 * Stops its counting, or lets it go on if it is waiting, and hands its target over to the store. The process
 * stays locked against other collectors until attached_free().
 */
void attached_leave(struct attached_process *attached);
void attached_free(struct attached_process *attached);

/*
 * For a subject whose `control` is known. Whatever can be refused beforehand is refused here, with the
 * process left as it was. `is_new` if it was not there when the recording began.
 */
bool attached_check(struct attached_process *attached, bool is_new, GError **error);
/* Whether it was forked with this recording's request. */
bool attached_has_request(const struct attached_process *attached);
/* Whether it cannot count because of its recorded parent's filter. That parent's arena has the loss. */
bool attached_is_child_of_sandbox(const struct attached_process *attached);
/* False without an error if `is_unfinished`. */
bool attached_arm(struct attached_process *attached, uint32_t parent, GError **error);

/* Catches up with an armed process, which may be waiting for that. Returns its enum control_failure. */
unsigned attached_answer(struct attached_process *attached, bool has_news);
