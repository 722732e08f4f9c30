/*
 * One executable segment of any ELF file, as the translator reads it. Addresses are offsets from the
 * segment's start.
 *
 * The file is not trusted. It is read a piece at a time and never mapped, so a large library costs only as
 * much as is used of it, and one that is truncated raises no signal.
 */
#pragma once

#include "base/error.h"
#include "base/range.h"

#define CODE_SEGMENT_MAX_BYTES (1U << 30)

typedef struct code_segment {
    int fd;
    uint64_t file_offset;
    uint64_t file_address;
    uint32_t size;
    /* How far the file's loaded segments reach before and after address 0. */
    uint64_t reach_before;
    uint64_t reach_after;
    struct code_reader *reader;
} CodeSegment;

/* Finds the segment that lies whole in a mapping of this part of the file. Keeps a duplicate of `fd`. */
struct code_segment *code_segment_open(int fd, uint64_t file_offset, uint64_t length, GError **error);
void code_segment_free(struct code_segment *segment);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CodeSegment, code_segment_free)

/* The build ID and a hash of the segment, as in identity_new(). It reads all of the code. For g_free(). */
char *code_segment_identity(const struct code_segment *segment, GError **error);
/* `size` bytes that lie in the segment, or NULL if they cannot be read. They last as long as the segment. */
const uint8_t *code_segment_bytes(const struct code_segment *segment, uint32_t address, uint32_t size);
/* Finds the function that holds an address, by the unwind table or else by the file's own symbols. */
bool code_segment_find_function(const struct code_segment *segment, uint32_t address,
                                struct address_range *function);
