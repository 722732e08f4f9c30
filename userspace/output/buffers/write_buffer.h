/*
 * A buffer for very many small writes, which stdio would make several times slower. A caller writes straight
 * at write_buffer_end(), and then calls write_buffer_advance(). Spare room after the buffer saves a check
 * before each write.
 */
#pragma once

#include <errno.h>
#include <stdio.h>

#define WRITE_BUFFER_BYTES 0x10000
#define WRITE_BUFFER_MAX_WRITE 64

/* Starts as zeros, except for `file`. */
struct write_buffer {
    FILE *file;
    int failure; /* the errno value of the first write that failed */
    size_t used;
    char bytes[WRITE_BUFFER_BYTES + WRITE_BUFFER_MAX_WRITE];
};

static inline void write_buffer_flush(struct write_buffer *buffer)
{
    if (!buffer->failure && fwrite(buffer->bytes, 1, buffer->used, buffer->file) != buffer->used)
        buffer->failure = errno;
    buffer->used = 0;
}

/* Returns where the next bytes go. There is room for WRITE_BUFFER_MAX_WRITE of them. */
static inline char *write_buffer_end(struct write_buffer *buffer)
{
    return buffer->bytes + buffer->used;
}

/* Takes in the bytes that were written up to `end`. */
static inline void write_buffer_advance(struct write_buffer *buffer, const char *end)
{
    buffer->used = (size_t)(end - buffer->bytes);
    if (buffer->used >= WRITE_BUFFER_BYTES)
        write_buffer_flush(buffer);
}
