#include "recording/sparse.h"

void sparse_encode(GByteArray *bytes, const __u64 *values, size_t count)
{
    struct sparse_writer writer = {bytes, 0};

    /* The load is atomic only so that each value is read once and whole. It orders nothing. */
    for (size_t i = 0; i < count; i++)
        sparse_put(&writer, i, __atomic_load_n(&values[i], __ATOMIC_RELAXED));
}

/* At the end the index becomes UINT64_MAX, which sorts after every entry. */
static void advance(struct sparse_reader *reader)
{
    if (!sparse_next(reader))
        reader->index = UINT64_MAX;
}

static uint64_t take_at(struct sparse_reader *reader, uint64_t index)
{
    uint64_t value = reader->index == index ? reader->value : 0;

    if (reader->index == index)
        advance(reader);
    return value;
}

GBytes *sparse_combine(GBytes *left, enum sparse_operation operation, GBytes *right)
{
    if (!right)
        return g_bytes_ref(left);
    struct sparse_reader lefts = sparse_start(left, UINT64_MAX);
    struct sparse_reader rights = sparse_start(right, UINT64_MAX);
    struct sparse_writer writer = {g_byte_array_new(), 0};

    advance(&lefts);
    advance(&rights);
    for (uint64_t index; (index = MIN(lefts.index, rights.index)) != UINT64_MAX;) {
        uint64_t a = take_at(&lefts, index);
        uint64_t b = take_at(&rights, index);

        sparse_put(&writer, index,
                   operation == SPARSE_ADD ? a + b : a - (operation == SPARSE_EXCESS ? MIN(a, b) : b));
    }
    return g_byte_array_free_to_bytes(writer.bytes);
}

struct sparse_reader sparse_start(GBytes *bytes, uint64_t count)
{
    return (struct sparse_reader){.cursor = cursor_over_bytes(bytes), .count = count};
}

bool sparse_is_sound(GBytes *bytes, uint64_t count)
{
    struct sparse_reader reader = sparse_start(bytes, count);

    while (sparse_next(&reader))
        continue;
    return !reader.cursor.fault;
}
