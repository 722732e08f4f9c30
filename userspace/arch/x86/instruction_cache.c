#include "arch/x86/instruction_cache.h"

/* A key holds the stem and one more byte. */
#define MAX_STEM_LENGTH 7
#define CACHE_BITS 14

/* Apart from the entries, so that a search touches little memory. An unused key is 0. */
static uint64_t keys[1 << CACHE_BITS];
static struct cached_instruction {
    struct x86_stem stem;
    struct instruction instruction;
} entries[1 << CACHE_BITS];

/* The bytes, as far as a stem can go, in a little-endian word. */
static uint64_t read_start(const uint8_t *bytes, size_t size)
{
    uint64_t start = 0;

    for (size_t i = 0; i < MIN(size, MAX_STEM_LENGTH); i++)
        start |= (uint64_t)bytes[i] << 8 * i;
    return start;
}

static uint64_t key_of(uint64_t start, uint32_t stem_length, bool has_frame_pointer)
{
    return start << (64 - 8 * stem_length) | stem_length << 1 | has_frame_pointer;
}

static size_t index_of(uint64_t key)
{
    return (key ^ key >> 32) * 0x9e3779b97f4a7c15 >> (64 - CACHE_BITS);
}

/* The bytes after the stem are a signed little-endian number. */
static int64_t read_distance(const uint8_t *bytes, uint32_t stem_length, uint32_t length)
{
    uint64_t distance = bytes[length - 1] & 0x80 ? UINT64_MAX : 0;

    for (uint32_t i = length; i-- > stem_length;)
        distance = distance << 8 | bytes[i];
    return (int64_t)(length + distance);
}

bool x86_cache_find(const uint8_t *bytes, size_t size, bool has_frame_pointer, struct instruction *result)
{
    uint64_t start = 0;

    for (uint32_t length = 1; length <= MIN(size, MAX_STEM_LENGTH); length++) {
        start |= (uint64_t)bytes[length - 1] << 8 * (length - 1);

        uint64_t key = key_of(start, length, has_frame_pointer);
        if (keys[index_of(key)] != key)
            continue;
        const struct cached_instruction *entry = &entries[index_of(key)];

        *result = entry->instruction;
        if (entry->stem.is_relative && length < result->length && result->length <= size)
            result->distance = read_distance(bytes, length, result->length);
        return true;
    }
    return false;
}

void x86_cache_add(const uint8_t *bytes, struct x86_stem stem, bool has_frame_pointer,
                   const struct instruction *instruction)
{
    if (stem.length > MAX_STEM_LENGTH)
        return;
    uint64_t key = key_of(read_start(bytes, stem.length), stem.length, has_frame_pointer);

    keys[index_of(key)] = key;
    entries[index_of(key)] = (struct cached_instruction){stem, *instruction};
}

void x86_cache_forget(const uint8_t *bytes, size_t size, bool has_frame_pointer)
{
    for (uint32_t length = 1; length <= MIN(size, MAX_STEM_LENGTH); length++)
        keys[index_of(key_of(read_start(bytes, length), length, has_frame_pointer))] = 0;
}
