/* A buffer for very many small writes, which stdio would make several times slower. */
#pragma once

#include <errno.h>
#include <stdio.h>

#define SPOOL_BYTES 0x10000
#define SPOOL_MAX_WRITE 64

struct spool {
    FILE *file;
    int failure; /* the errno value of the first write that failed */
    size_t used;
    char bytes[SPOOL_BYTES + SPOOL_MAX_WRITE];
};

static inline void spool_flush(struct spool *spool)
{
    if (!spool->failure && fwrite(spool->bytes, 1, spool->used, spool->file) != spool->used)
        spool->failure = errno;
    spool->used = 0;
}

/* Where up to SPOOL_MAX_WRITE bytes may go. */
static inline char *spool_end(struct spool *spool)
{
    return spool->bytes + spool->used;
}

static inline void spool_advance(struct spool *spool, const char *end)
{
    spool->used = (size_t)(end - spool->bytes);
    if (spool->used >= SPOOL_BYTES)
        spool_flush(spool);
}
