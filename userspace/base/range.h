/* A range of addresses. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct address_range {
    uint64_t start;
    uint64_t end; /* one past the last byte */
};

static inline bool range_holds(struct address_range range, uint64_t address)
{
    return range.start <= address && address < range.end;
}
