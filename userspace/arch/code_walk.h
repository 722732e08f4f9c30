/* Steps through a range of machine code, an instruction at a time. */
#pragma once

#include "arch/instruction_outline.h"
#include "base/range.h"

struct code_walk {
    struct address_range range;
    const uint8_t *bytes;       /* of the range; with NULL there are no steps */
    uint64_t next;              /* where the next step starts; the caller may set it to any address */
    struct outline instruction; /* the one that the last step passed */
};

static inline struct code_walk code_walk_start(struct address_range range, const uint8_t *bytes)
{
    return (struct code_walk){.range = range, .bytes = bytes, .next = range.start};
}

/* The bytes from `next` to the end of the range, or NULL if there are none. */
static inline const uint8_t *code_walk_rest(const struct code_walk *walk, size_t *size)
{
    *size = walk->range.end - walk->next;
    return walk->bytes && range_holds(walk->range, walk->next)
               ? walk->bytes + (walk->next - walk->range.start)
               : NULL;
}

/* False outside the range, and at bytes that are no instruction, such as data in inline assembly. */
static inline bool code_walk_step(struct code_walk *walk)
{
    size_t size = 0;
    const uint8_t *bytes = code_walk_rest(walk, &size);

    if (!bytes || !outline_decode(bytes, size, walk->next, &walk->instruction))
        return false;
    walk->next = walk->instruction.end;
    return true;
}
