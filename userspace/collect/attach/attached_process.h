/*
 * An annotated process in an attach, from when it is found until it is left alone again; and the checks that
 * it must pass before anything is written to it. attached_handshake.h does the rest.
 */
#pragma once

#include "collect/attach/arena_owners.h"
#include "collect/control/control_writer.h"
#include "collect/kernel/process_watch.h"
#include "collect/session/session_state.h"

/* What all processes of an attach share. */
struct attach_context {
    struct session *session;
    struct process_watch *process_watch;
    struct control_writer *control_writer;
    struct arena_owners *arena_owners;
};

struct attached_process {
    struct attach_context *context;
    struct process_memory *memory;
    bool is_checked;                       /* it has passed attached_check() */
    bool has_other_collector;              /* another collector has it, or is about to */
    struct recorded_process *recorded;     /* NULL until it is armed */
    struct control_connection *connection; /* NULL until it is armed */
    uint32_t old_modules;                  /* how many its arena listed before this recording */
    unsigned refusals_counted;             /* how many of memory->refusals have been counted as losses */
    uint64_t arenas_made;                  /* the process's own count, when its arena was last looked for */
    bool keeps_arena;                      /* see struct control_request */
    bool is_short_of_memory;
    /* When to give up waiting for the first write of its gates, which makes its threads count; 0 after that.
     */
    uint64_t gates_due_ns;
    bool has_lowered_gates; /* the loss for a semaphore that did not rise has been counted */
    bool may_have_patches;  /* sites may be on, for this recording or from an earlier one */
    struct cti_progress cti_progress;
    bool is_unfinished; /* patching has paused, and goes on once the other processes have been answered */
    bool is_throttled;  /* an answer is due, but the process has used up its share of the collector's time */
    uint64_t answered_at; /* the last time stamp at which it was known not to be waiting */
    GError *why_no_arena;

    /* The rest is for lifecycle.c. */
    uint64_t waits_until;   /* a time stamp before which it cannot have run without a request, or 0 */
    uint64_t fast_since_ns; /* when its fast polls began */
    uint64_t next_fast_poll_ns;
    bool was_new;         /* the `is_new` with which its arming began */
    bool must_have_arena; /* it is known to have counted, so it is a loss if no arena is found */
};

/* Takes over `memory`. */
struct attached_process *attached_new(struct attach_context *context, struct process_memory *memory);
void attached_free(struct attached_process *attached);

/*
 * For a process whose control block has been found. Locks it against other collectors, and fails for every
 * reason that can be known beforehand, with the process unchanged. `is_new` if it started during the
 * recording.
 */
bool attached_check(struct attached_process *attached, bool is_new, GError **error);
/* Whether it has this recording's request. Before it is armed, that means that it was forked with it. */
bool attached_has_request(const struct attached_process *attached);
/* Whether it cannot count because of a seccomp filter of its recorded parent, whose arena has that loss. */
bool attached_is_child_of_sandbox(const struct attached_process *attached);

/* Like process_memory_read_control(), with an error. */
bool attached_read_control(const struct attached_process *attached, struct control_process *control,
                           GError **error);

/* Whether a session number, from the process's request or its arena, is that of this recording. */
static inline bool is_our_session(const struct attached_process *attached, uint32_t session)
{
    return session == attached->context->session->request.session;
}
