#include "base/cursor.h"

#include <string.h>

#define ULEB_MAX_BYTES 10

struct cursor cursor_over(const void *data, size_t size)
{
    return (struct cursor){.data = size ? data : (const void *)"", .size = size};
}

struct cursor cursor_over_bytes(GBytes *bytes)
{
    return cursor_over(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

void cursor_fail(struct cursor *cursor, const char *fault)
{
    if (!cursor->fault)
        cursor->fault = fault;
}

bool cursor_check(const struct cursor *cursor, const char *what, GError **error)
{
    if (!cursor->fault)
        return true;
    return fail(error, DBMBPF_ERROR_DAMAGED, "%s is damaged at byte %zu: %s", what, cursor->position,
                cursor->fault);
}

const uint8_t *cursor_take(struct cursor *cursor, uint64_t size)
{
    if (cursor->fault || size > cursor_left(cursor)) {
        cursor_fail(cursor, "it ends too soon");
        return NULL;
    }
    cursor->position += size;
    return cursor->data + cursor->position - size;
}

void cursor_copy(struct cursor *cursor, void *destination, size_t size)
{
    const uint8_t *source = cursor_take(cursor, size);

    if (source)
        memcpy(destination, source, size);
    else
        memset(destination, 0, size);
}

const char *cursor_string(struct cursor *cursor)
{
    size_t length = strnlen((const char *)cursor->data + cursor->position, cursor_left(cursor));
    const uint8_t *string = cursor_take(cursor, length + 1);

    return string ? (const char *)string : "";
}

uint64_t cursor_long_uleb(struct cursor *cursor)
{
    const uint8_t *bytes = cursor->data + cursor->position;
    size_t left = cursor_left(cursor);
    uint64_t value = 0;

    for (size_t i = 0; i < left; i++) {
        if (i == ULEB_MAX_BYTES - 1 && bytes[i] > 1) {
            cursor_fail(cursor, "a number has more than 64 bits");
            return 0;
        }
        value |= (uint64_t)(bytes[i] & 0x7f) << (7 * i);
        if (bytes[i] < 0x80) {
            cursor->position += i + 1;
            return value;
        }
    }
    cursor_fail(cursor, "it ends too soon");
    return 0;
}

uint64_t cursor_uleb_max(struct cursor *cursor, uint64_t max)
{
    uint64_t value = cursor_uleb(cursor);

    if (value <= max)
        return value;
    cursor_fail(cursor, "a number is out of range");
    return 0;
}

uint32_t cursor_count(struct cursor *cursor)
{
    return (uint32_t)cursor_uleb_max(cursor, MIN(cursor_left(cursor), UINT32_MAX));
}

void bytes_append_uleb(GByteArray *bytes, uint64_t value)
{
    uint8_t encoded[ULEB_MAX_BYTES];
    guint length = 0;

    for (; value >= 0x80; value >>= 7)
        encoded[length++] = (uint8_t)(value | 0x80);
    encoded[length++] = (uint8_t)value;
    g_byte_array_append(bytes, encoded, length);
}

void bytes_append_string(GByteArray *bytes, const char *string)
{
    g_byte_array_append(bytes, (const uint8_t *)string, (guint)strlen(string) + 1);
}

GBytes *cursor_take_sized(struct cursor *cursor, GBytes *whole)
{
    uint32_t size = cursor_count(cursor);
    size_t start = cursor->position;

    return g_bytes_new_from_bytes(whole, start, cursor_take(cursor, size) ? size : 0);
}
