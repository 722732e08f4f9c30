/* An annotated process that was not launched, from when it is found until it is left alone again. */
#pragma once

#include "collect/attach/arena_owners.h"
#include "collect/control/control_writer.h"
#include "collect/kernel/process_watch.h"
#include "collect/session/session_state.h"

/* What all subjects share. */
struct attach_context {
    struct session *session;
    struct process_watch *process_watch;
    struct control_writer *control_writer;
    struct arena_owners *arena_owners;
};

struct attached_process {
    struct attach_context *context;
    struct process_memory *memory;
    bool is_checked;
    bool has_other_collector;          /* another collector has it, or will */
    struct recorded_process *recorded; /* NULL, like the next, until it is armed */
    struct control_connection *connection;
    uint32_t old_modules; /* in the arena before this recording */
    unsigned refusals_counted;
    uint64_t arenas_made; /* by the process, when its arena was last looked for */
    bool keeps_arena;     /* see control_request */
    bool is_short_of_memory;
    bool has_lowered_gates;
    bool may_have_patches; /* that are on, for this recording or from an earlier one */
    struct cti_progress cti_progress;
    bool is_unfinished;   /* its arming, or an answer, is to go on as soon as the others have had theirs */
    bool is_throttled;    /* it has news, but has had its share of time */
    uint64_t answered_at; /* the time stamp at which it was last known not to be waiting */
    GError *why_no_arena;

    /* The finder's: */
    uint64_t waits_until; /* the time stamp before which it cannot have run without a request */
    uint64_t fast_since_ns;
    uint64_t next_fast_poll_ns;
    bool was_new;         /* when its arming began */
    bool must_have_arena; /* it is known to have gone on to count */
};

/* Takes `memory`. */
struct attached_process *attached_new(struct attach_context *context, struct process_memory *memory);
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

/* Like process_memory_read_control(), with an error. */
bool attached_read_control(const struct attached_process *attached, struct control_process *control,
                           GError **error);

/* Whether a session number, from the process's request or its arena, is that of this recording. */
static inline bool is_our_session(const struct attached_process *attached, uint32_t session)
{
    return session == attached->context->session->request.session;
}
