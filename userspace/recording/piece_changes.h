/*
 * How a piece stores what a thread's counters gained. The changes are in any order, and a counter may come
 * more than once.
 *
 * Each change is written relative to the one before, as ULEB128s:
 *
 *     zigzag(counter - the counter before) << 1 | whether the set or the module differs
 *     the set and the module, only if one differs
 *     zigzag(gain)
 */
#pragma once

#include "base/cursor.h"

struct change {
    uint32_t set;
    uint32_t module;
    uint32_t counter; /* in the module */
    uint64_t gain;    /* it wraps, as counters do */
};

/* `last` is the change before, or all zeros at the start. It becomes `next`. */
void changes_append(GByteArray *bytes, struct change *last, struct change next);

/*
 * Turns `change`, which is all zeros at the start, into the next. False at the end, and at damage, which sets
 * cursor->fault.
 */
static inline bool changes_next(struct cursor *cursor, struct change *change)
{
    if (!cursor_left(cursor))
        return false;

    uint64_t step = cursor_uleb(cursor);
    change->counter += (uint32_t)zigzag_decode(step >> 1);
    if (step & 1) {
        change->set = (uint32_t)cursor_uleb_max(cursor, UINT32_MAX);
        change->module = (uint32_t)cursor_uleb_max(cursor, UINT32_MAX);
    }
    change->gain = (uint64_t)zigzag_decode(cursor_uleb(cursor));
    return !cursor->fault;
}
