/*
 * Reads untrusted bytes without ever passing their end. All binary parsers use it.
 *
 * The first *fault*, such as bytes that end too soon, sticks: from then on every read gives zero, NULL or "".
 * So a parser can read a whole record, and check once at the end.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct cursor {
    const uint8_t *data;
    size_t size;
    size_t position;   /* stays where the first fault was found */
    const char *fault; /* NULL while all is well */
};

struct cursor cursor_over(const void *data, size_t size);
struct cursor cursor_over_bytes(GBytes *bytes);

static inline size_t cursor_left(const struct cursor *cursor)
{
    return cursor->fault ? 0 : cursor->size - cursor->position;
}

/* `fault` must outlive the cursor. */
void cursor_fail(struct cursor *cursor, const char *fault);
/* Turns a fault into an error that gives `what` and the position. */
bool cursor_check(const struct cursor *cursor, const char *what, GError **error);

/* The next `size` bytes in place, or NULL. */
const uint8_t *cursor_take(struct cursor *cursor, uint64_t size);
/* Gives zeros at a fault. */
void cursor_copy(struct cursor *cursor, void *destination, size_t size);
/* A string that ends in NUL, in place. */
const char *cursor_string(struct cursor *cursor);
/* The slow path of cursor_uleb(). */
uint64_t cursor_long_uleb(struct cursor *cursor);

/* A ULEB128: seven bits in each byte, the lowest first, and the top bit set in every byte but the last. */
static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    if (cursor_left(cursor) && cursor->data[cursor->position] < 0x80)
        return cursor->data[cursor->position++];
    if (cursor_left(cursor) >= 2 && cursor->data[cursor->position + 1] < 0x80) {
        const uint8_t *bytes = cursor->data + (cursor->position += 2) - 2;

        return (bytes[0] & 0x7fU) | (uint64_t)bytes[1] << 7;
    }
    return cursor_long_uleb(cursor);
}

/* A number above `max` is a fault. */
uint64_t cursor_uleb_max(struct cursor *cursor, uint64_t max);
/*
 * A count of the items that follow. Each takes at least a byte, so a count above the bytes left is a fault.
 * That bounds what a parser allocates.
 */
uint32_t cursor_count(struct cursor *cursor);

/* A size and so many bytes, which are a part of `whole`: the bytes that the cursor is over. */
GBytes *cursor_take_sized(struct cursor *cursor, GBytes *whole);

/* The writing side of the readers above. */
void bytes_append_uleb(GByteArray *bytes, uint64_t value);
void bytes_append_string(GByteArray *bytes, const char *string);

/* Maps 0, -1, 1, -2 and so on to 0, 1, 2, 3, so that a small negative number makes a short ULEB128. */
static inline uint64_t zigzag_encode(int64_t value)
{
    return value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1;
}

static inline int64_t zigzag_decode(uint64_t value)
{
    return (int64_t)(value & 1 ? ~(value >> 1) : value >> 1);
}
