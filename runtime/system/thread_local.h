/* The thread pointer, which also serves to tell live threads apart, and the words at fixed offsets from
 * it. */
#pragma once

#include <stdint.h>

static inline char *thread_pointer(void)
{
    return __builtin_thread_pointer();
}

/* Volatile, since gates and signal handlers read these words at any time. */
static inline volatile uint64_t *thread_local_word(int64_t offset)
{
    return (uint64_t *)(thread_pointer() + offset);
}
