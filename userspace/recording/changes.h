/*
 * What a thread's counters gained in one piece, in any order. A counter may come more than once.
 *
 * Each change is ULEB128s: zigzag(slot - the slot before) << 1 | whether the set or module is another; if so,
 * those two; and zigzag(gain).
 */
#pragma once

#include "base/cursor.h"

/* Each function takes the one before, which is all zeros at the start. */
struct change {
    uint32_t set;
    uint32_t module;
    uint32_t slot; /* in the module */
    uint64_t gain; /* it wraps, as counters do */
};

void changes_append(GByteArray *bytes, struct change *last, struct change next);

/* False at the end, and at a fault, which the cursor then has. */
static inline bool changes_next(struct cursor *cursor, struct change *change)
{
    if (!cursor_left(cursor))
        return false;

    uint64_t step = cursor_uleb(cursor);
    change->slot += (uint32_t)zigzag_decode(step >> 1);
    if (step & 1) {
        change->set = (uint32_t)cursor_uleb_max(cursor, UINT32_MAX);
        change->module = (uint32_t)cursor_uleb_max(cursor, UINT32_MAX);
    }
    change->gain = (uint64_t)zigzag_decode(cursor_uleb(cursor));
    return !cursor->fault;
}
