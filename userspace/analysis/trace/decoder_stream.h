/*
 * The decoder's state for one thread: where it is in the code, and what its registers hold.
 *
 * Most records have only a tag, which says which successor of the last record ran. But a signal handler's
 * records may come between any two, and nothing marks their end. So when an unexpected absolute record comes,
 * the state is saved. When later a tag fits no successor, the saved states are tried, newest first.
 *
 * The functions are inline because the decoder calls them whenever it leaves its inner loop.
 */
#pragma once

#include "analysis/trace/record_plan.h"

#include <string.h>

#define MAX_INTERRUPTED 16

/* A stream's state at an interruption. The fields are those of struct decoder_stream. */
struct interrupted_state {
    struct record_plan *last;
    struct record_plan *expected;
    uint64_t variables[VARIABLE_BIAS + 1];
};

struct decoder_stream {
    struct reference_batch batch; /* the fields that its next batch will start with */
    struct record_plan *last;     /* the last record that was decoded */
    struct record_plan *expected; /* the record that a sync has announced, or NULL */
    uint32_t generation;          /* from module_map_generation(), at the last sync */
    const uint8_t *next, *end;    /* what is left of its chunk */
    /* A stack in a ring, which forgets the oldest states, since a handler need not return. */
    struct interrupted_state *interrupted;
    uint32_t top, depth;
    uint64_t variables[VARIABLE_COUNT]; /* by enum variable */
};

static inline bool stream_has_more(const struct decoder_stream *stream)
{
    return stream->next < stream->end;
}

/* The time of the sync at which a stream has stopped. The stream must have more bytes. */
static inline uint64_t stream_next_time(const struct decoder_stream *stream)
{
    return ((const struct trace_sync *)stream->next)->time;
}

/*
 * The plan that a tag stands for after `last`, or after a sync that announced `expected`. NULL if there is
 * none.
 */
static inline struct record_plan *plan_for_tag(const struct record_plan *last, struct record_plan *expected,
                                               unsigned tag)
{
    return expected && expected->tag == tag ? expected : successor_with_tag(last, tag);
}

/* Whether the record can follow without an interruption. */
static inline bool stream_may_continue_at(const struct decoder_stream *stream, const struct record_plan *plan)
{
    if (plan->tag != TRACE_TAG_ABSOLUTE)
        return plan_for_tag(stream->last, stream->expected, plan->tag) == plan;
    for (uint32_t i = 0; i < stream->last->successor_count; i++) {
        if (stream->last->successors[i] == plan)
            return true;
    }
    return plan == stream->expected;
}

/*
 * Saves the state, since what comes next may be a signal handler, or a function that is called in mid-block.
 * Nothing is saved after a record that has no successors, such as a return.
 */
static inline void stream_interrupt(struct decoder_stream *stream)
{
    if (!stream->expected && !stream->last->successor_count)
        return;
    if (!stream->interrupted)
        stream->interrupted = g_new(struct interrupted_state, MAX_INTERRUPTED);

    struct interrupted_state *state = &stream->interrupted[++stream->top % MAX_INTERRUPTED];
    state->last = stream->last;
    state->expected = stream->expected;
    memcpy(state->variables, stream->variables, sizeof(state->variables));
    stream->depth = MIN(stream->depth + 1, MAX_INTERRUPTED);
}

/*
 * Goes back to the newest saved state that a record with this tag can follow, and returns that record's plan.
 * Returns NULL if there is no such state, or if the last record cannot have left its function.
 */
static inline struct record_plan *stream_resume(struct decoder_stream *stream, unsigned tag)
{
    while (stream->depth && stream->last->leaves) {
        const struct interrupted_state *state = &stream->interrupted[stream->top-- % MAX_INTERRUPTED];
        struct record_plan *plan = plan_for_tag(state->last, state->expected, tag);

        stream->depth--;
        if (plan) {
            memcpy(stream->variables, state->variables, sizeof(state->variables));
            return plan;
        }
    }
    return NULL;
}

/* Whether the registers that the decoder has followed are those in the sync. */
static inline bool stream_agrees_with(const struct decoder_stream *stream, const struct record_plan *plan,
                                      const struct trace_sync *sync)
{
    for (int i = 0; i < TRACE_REGISTERS; i++) {
        if (plan->checked & 1U << i && stream->variables[i] != sync->registers[i])
            return false;
    }
    return true;
}
