/* Whether the process could read some memory, found out without a fault. */
#pragma once

#include "system/system_call.h"

#include <errno.h>

/* For 8 bytes. This call reads the new mask before it finds that it has no valid way to apply it. */
static inline bool memory_is_readable(uintptr_t address)
{
    return address && SYSTEM_CALL(rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) == -EINVAL;
}

/* For 8 bytes or more. */
static inline bool range_is_readable(uintptr_t start, uint64_t size)
{
    uint64_t last = size - sizeof(uint64_t);

    for (uint64_t offset = 0; offset < last; offset += PAGE_BYTES) {
        if (!memory_is_readable(start + offset))
            return false;
    }
    return memory_is_readable(start + last);
}
