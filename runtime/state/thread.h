/*
 * What each thread has to itself: its open regions, and where it counts.
 *
 * No other thread reads this struct, but the thread's own signal handlers do, at any time. `busy` keeps them
 * from changing it halfway through a change: see calls/runtime_call.h.
 */
#pragma once

#include "arch/asm_offsets.h"
#include "layout/arena.h"
#include "layout/control.h"
#include "layout/transfers.h"
#include "state/arena_access.h"
#include "state/process.h"

/* One execution of a region that has begun and not yet ended. */
struct open_region {
    uint64_t region;
    uintptr_t frame;  /* of the function that began it */
    uint32_t origin;  /* the low bits of its BEGIN's address, and the ORIGIN_ flags */
    uint16_t set;     /* the context inside it, if the thread is armed */
    uint16_t slot;    /* where this execution is counted, outside bursts: the set, a sample of it, or 0 */
    uint64_t started; /* the cycle counter at its BEGIN; 0 if this recording did not see that */
};

/* The text of a name that was given at run time may be gone by the END. So such an END names RUN_TIME_REGION,
 * and closes the innermost region of that kind. */
static inline bool open_is_ended_by(const struct open_region *open, uint64_t region)
{
    return region == (open->origin & ORIGIN_NAMED_AT_RUN_TIME ? RUN_TIME_REGION : open->region);
}

/* Whether the BEGIN with this origin opened it. The flags that were added since then do not count. */
static inline bool open_began_at(const struct open_region *open, uint32_t origin)
{
    return (open->origin & ~(ORIGIN_PROBED | ORIGIN_HAS_INHERITANCE)) == origin;
}

/* See tracing/tracing.c. */
struct thread_trace {
    uintptr_t chunk; /* or 0 */
    bool is_wanted;
    bool in_window;
    bool in_gap;
    uint8_t trace_break; /* for the next sync */
    uint32_t attempts;
};

struct runtime_thread {
    struct control_thread control;
    uint32_t session; /* of the request that it follows, or 0 */
    uint32_t slot;    /* the one that it counts in, or 0 */
    uintptr_t busy;   /* the frame of the runtime call that is at work on this struct, or 0 */
    /* While the gate is below this, a marker only has to note its region, which the entry point does by
     * itself. It is 0 while the thread follows a request, and during a runtime call. */
    uint64_t dormant_below;
    struct transfer_table *transfers; /* NULL until it is needed for this request */
    /* Stands below open[0], in a frame above all others, so that the entry points need no test for depth
     * 0. */
    struct open_region outside;
    struct open_region open[THREAD_OWN_DEPTH];

    struct arena_thread *record;
    /* Arenas are numbered by control_process.arenas_made. */
    uint64_t record_arena;     /* the one that `record` is in */
    uint64_t has_left_arena;   /* the last that the thread has left */
    uint64_t gate_at_last_try; /* plus 1: the gate when it last tried to leave one */
    /* Like `busy`, but for tracing/clock.c, under which a signal handler's markers may still work. */
    uintptr_t in_clock;

    /* See regions/inheritance.h. */
    uint32_t inheritance;         /* the innermost that it has inherited and that is still open, or 0 */
    uint32_t inherited_chain;     /* the regions of that inheritance */
    uint32_t inherited_set;       /* the context that those regions make */
    uint64_t inheritances_closed; /* the process's count when those three were last worked out */
    bool knows_inheritance;       /* it has looked at the counter base that it started with */
    bool base_selects_slot;       /* its counter base leads into the arena */
    uint32_t idle_base;           /* its counter base otherwise: the inheritance for threads that it starts */
    uint16_t own_inheritances[THREAD_OWN_DEPTH]; /* of each open region that has ORIGIN_HAS_INHERITANCE */

    /* See regions/inheritance_handoff.h. */
    uint32_t offers_made;
    uint32_t offered_slot;       /* the slot that it counted in when it last started a thread, or 0 */
    const uintptr_t *new_handle; /* where the call under way will put the new thread's pthread_t, or NULL */

    /* While the gate equals this, markers may take the fast path (calls/marker_fast.h), or never if it is 0.
     * The fast path takes the next two from here instead of from the request. */
    uint64_t fast_gate;
    bool in_bursts;
    uint32_t burst;

    uint32_t until_probe;  /* the region entries until the next that passes the probes */
    uint32_t probe_period; /* the mean number of entries between two such */
    uint64_t last_probe;   /* the cycle counter at the last */
    uint64_t random;       /* the state of its random numbers */
    struct thread_trace trace;
};

_Static_assert(offsetof(struct runtime_thread, dormant_below) == THREAD_DORMANT_BELOW &&
                   offsetof(struct runtime_thread, control.depth) == THREAD_DEPTH &&
                   offsetof(struct runtime_thread, slot) == THREAD_SLOT &&
                   offsetof(struct runtime_thread, transfers) == THREAD_TRANSFERS &&
                   offsetof(struct runtime_thread, open) == THREAD_OPEN &&
                   offsetof(struct open_region, region) == OPEN_REGION &&
                   offsetof(struct open_region, frame) == OPEN_FRAME &&
                   offsetof(struct open_region, origin) == OPEN_ORIGIN &&
                   sizeof(struct open_region) == 1 << OPEN_SIZE_BITS,
               "asm_offsets.h is out of date");

/* Whether it follows a request, and has a record and a context in the arena. */
static inline bool thread_is_armed(const struct runtime_thread *thread)
{
    return thread->control.set != 0;
}

/* Depth 0 is the outermost region. */
static inline struct open_region *thread_open_at(struct runtime_thread *thread, uint32_t depth)
{
    if (depth < THREAD_OWN_DEPTH)
        return &thread->open[depth];
    return (struct open_region *)arena_slot(this_process(), thread->record->overflow) +
           (depth - THREAD_OWN_DEPTH);
}
