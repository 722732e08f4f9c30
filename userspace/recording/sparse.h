/*
 * How a recording stores an array that is mostly zeros, such as counters or a histogram. Each entry that is
 * not zero is two ULEB128s: how many zeros come before it, and its value.
 */
#pragma once

#include "base/cursor.h"
#include "layout/types.h"

/* Appends the whole array. Another thread or process may be changing it. */
void sparse_encode(GByteArray *bytes, const __u64 *values, size_t count);

/* For an array that is made entry by entry, in rising order. */
struct sparse_writer {
    GByteArray *bytes;
    uint64_t next; /* the index after the last entry written */
};

static inline void sparse_put(struct sparse_writer *writer, uint64_t index, uint64_t value)
{
    if (value == 0)
        return;
    bytes_append_uleb(writer->bytes, index - writer->next);
    bytes_append_uleb(writer->bytes, value);
    writer->next = index + 1;
}

enum sparse_operation {
    SPARSE_ADD,
    SPARSE_SUBTRACT, /* modulo 2^64 */
    SPARSE_EXCESS,   /* subtracts, but never below 0 */
};

/* Combines two arrays entry by entry. `right` may be NULL, for all zeros. */
GBytes *sparse_combine(GBytes *left, enum sparse_operation operation, GBytes *right);

struct sparse_reader {
    struct cursor cursor;
    uint64_t count; /* of the whole array */
    uint64_t next;
    /* The entry last read: */
    uint64_t index;
    uint64_t value;
};

struct sparse_reader sparse_start(GBytes *bytes, uint64_t count);

/* Reads the next entry that is not zero. False at the end, and at damage, which sets cursor.fault. */
static inline bool sparse_next(struct sparse_reader *reader)
{
    if (!cursor_left(&reader->cursor))
        return false;

    uint64_t zeros = cursor_uleb(&reader->cursor);
    if (zeros >= reader->count - reader->next)
        cursor_fail(&reader->cursor, "an entry lies past the end");
    reader->index = reader->next + zeros;
    reader->value = cursor_uleb(&reader->cursor);
    reader->next = reader->index + 1;
    return !reader->cursor.fault;
}

/* Whether the bytes are well formed, for an array of `count` entries. */
bool sparse_is_sound(GBytes *bytes, uint64_t count);
