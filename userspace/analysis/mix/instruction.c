/*
 * Most instructions differ from an earlier one only in their constants. So each is remembered by the bytes
 * before those, which also fix its length, and the decoder sees only new ones. For one thread.
 */
#include "analysis/mix/instruction.h"

#define MAX_STEM 7
#define CACHE_BITS 14

static uint64_t stems[1 << CACHE_BITS];
static struct instruction remembered[1 << CACHE_BITS];

/* Never 0. */
static uint64_t stem_of(uint64_t bytes, uint32_t length, bool has_frame_pointer)
{
    return bytes << (64 - 8 * length) | length << 1 | has_frame_pointer;
}

static size_t index_of(uint64_t stem)
{
    return (stem ^ stem >> 32) * 0x9e3779b97f4a7c15 >> (64 - CACHE_BITS);
}

/* Little-endian and signed. */
static int64_t read_distance(const uint8_t *bytes, const struct instruction *instruction)
{
    uint64_t distance = bytes[instruction->length - 1] & 0x80 ? UINT64_MAX : 0;

    for (uint32_t i = instruction->length; i-- > instruction->stem_length;)
        distance = distance << 8 | bytes[i];
    return (int64_t)(instruction->length + distance);
}

bool instruction_decode(const uint8_t *bytes, size_t size, bool has_frame_pointer, struct instruction *result)
{
    uint64_t start = 0;

    for (uint32_t length = 1; length <= MIN(size, MAX_STEM); length++) {
        start |= (uint64_t)bytes[length - 1] << 8 * (length - 1);

        uint64_t stem = stem_of(start, length, has_frame_pointer);
        if (stems[index_of(stem)] != stem)
            continue;
        *result = remembered[index_of(stem)];
        if (result->is_relative && result->stem_length < result->length && result->length <= size)
            result->distance = read_distance(bytes, result);
        return result->length <= size;
    }
    if (!instruction_decode_afresh(bytes, size, has_frame_pointer, result))
        return false;
    if (result->stem_length <= MAX_STEM) {
        uint64_t stem = stem_of(start, result->stem_length, has_frame_pointer);

        stems[index_of(stem)] = stem;
        remembered[index_of(stem)] = *result;
    }
    return true;
}
