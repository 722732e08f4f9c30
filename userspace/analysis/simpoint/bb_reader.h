/* Reads a .bb file from any tool, plain or gzipped, one interval at a time. The file is not trusted. */
#pragma once

#include "base/error.h"

#include <stdint.h>

#define BB_MAX_LINE_BYTES (64 << 20)

struct bb_pair {
    uint64_t id;
    uint64_t instructions;
};

/* One interval: a line of the form "T:ID:COUNT :ID:COUNT ...". */
struct bb_line {
    uint64_t offset;             /* for bb_reader_seek() */
    uint64_t number;             /* of the line, from 1 */
    const struct bb_pair *pairs; /* as written, so an id may repeat */
    size_t pair_count;
    uint64_t instructions;
};

typedef struct bb_reader BbReader;

/* "-" is standard input. Messages do not name the file. */
struct bb_reader *bb_reader_open(const char *path, GError **error);
void bb_reader_free(struct bb_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BbReader, bb_reader_free)

/* The line is valid until the next call. Returns NULL at the end, and after an error. */
const struct bb_line *bb_reader_next(struct bb_reader *reader, GError **error);
/* Goes back to a line, once all have been read. It is quickest to take several in rising order. */
bool bb_reader_seek(struct bb_reader *reader, uint64_t offset, GError **error);
