#include "recording/sparse.h"

void sparse_encode(GByteArray *bytes, const __u64 *values, size_t count)
{
    size_t next = 0;

    for (size_t i = 0; i < count; i++) {
        /* Read once: the array may be live. */
        uint64_t value = __atomic_load_n(&values[i], __ATOMIC_RELAXED);

        if (value == 0)
            continue;
        bytes_append_uleb(bytes, i - next);
        bytes_append_uleb(bytes, value);
        next = i + 1;
    }
}

struct sparse_reader sparse_start(GBytes *bytes, uint64_t count)
{
    return (struct sparse_reader){.cursor = cursor_over_bytes(bytes), .count = count};
}
