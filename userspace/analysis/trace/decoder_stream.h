#pragma once

#include "analysis/trace/record_plan.h"

#include <string.h>

#define MAX_INTERRUPTED 16

struct position {
    struct record_plan *last;
    struct record_plan *expected; /* by a sync, and then `last` is nowhere */
    uint64_t variables[VARIABLE_BIAS + 1];
};

struct stream {
    struct reference_batch batch; /* its head */
    struct record_plan *last;
    struct record_plan *expected;
    uint32_t era;
    const uint8_t *next, *end;
    struct position *interrupted; /* a ring: the oldest are forgotten, since a handler need not return */
    uint32_t top, depth;
    uint64_t variables[VARIABLE_COUNT];
};

static inline bool stream_has_more(const struct stream *stream)
{
    return stream->next < stream->end;
}

static inline uint64_t stream_next_time(const struct stream *stream)
{
    return ((const struct trace_sync *)stream->next)->time;
}

static inline struct record_plan *record_plan_for_tag(const struct record_plan *last,
                                                      struct record_plan *expected, unsigned tag)
{
    return expected && expected->tag == tag ? expected : follower(last, tag);
}

static inline bool is_next(const struct stream *stream, const struct record_plan *record_plan)
{
    if (record_plan->tag != TRACE_TAG_ABSOLUTE)
        return record_plan_for_tag(stream->last, stream->expected, record_plan->tag) == record_plan;
    for (uint32_t i = 0; i < stream->last->successor_count; i++) {
        if (stream->last->successors[i] == record_plan)
            return true;
    }
    return record_plan == stream->expected;
}

/* What comes next may be a signal handler, or a function that is called in mid-block. */
static inline void interrupt(struct stream *stream)
{
    if (!stream->expected && !stream->last->successor_count)
        return;
    if (!stream->interrupted)
        stream->interrupted = g_new(struct position, MAX_INTERRUPTED);

    struct position *position = &stream->interrupted[++stream->top % MAX_INTERRUPTED];
    position->last = stream->last;
    position->expected = stream->expected;
    memcpy(position->variables, stream->variables, sizeof(position->variables));
    stream->depth = MIN(stream->depth + 1, MAX_INTERRUPTED);
}

/* Goes back to the latest position that a record with this tag can follow. */
static inline struct record_plan *resume(struct stream *stream, unsigned tag)
{
    while (stream->depth && stream->last->leaves) {
        const struct position *position = &stream->interrupted[stream->top-- % MAX_INTERRUPTED];
        struct record_plan *record_plan = record_plan_for_tag(position->last, position->expected, tag);

        stream->depth--;
        if (record_plan) {
            memcpy(stream->variables, position->variables, sizeof(position->variables));
            return record_plan;
        }
    }
    return NULL;
}

static inline bool agrees(const struct stream *stream, const struct record_plan *record_plan,
                          const struct trace_sync *sync)
{
    for (int i = 0; i < TRACE_REGISTERS; i++) {
        if (record_plan->checked & 1U << i && stream->variables[i] != sync->registers[i])
            return false;
    }
    return true;
}
