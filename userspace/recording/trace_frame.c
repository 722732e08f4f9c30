#include "recording/trace_frame.h"

#include <immintrin.h>
#include <string.h>

/* Every processor that can record has these. */
#define SHUFFLES __attribute__((target("ssse3,popcnt")))
#define HALF (TRACE_FRAME_GROUP / 2)
#define SHUFFLE_ZERO 0x80

/* For each byte of bits, the shuffles that take the zeros out of eight bytes and put them back. */
static uint8_t gathers[UINT8_MAX + 1][HALF];
static uint8_t scatters[UINT8_MAX + 1][HALF];

__attribute__((constructor)) static void make_shuffles(void)
{
    for (unsigned bits = 0; bits <= UINT8_MAX; bits++) {
        for (uint8_t place = 0, count = 0; place < HALF; place++) {
            scatters[bits][place] = bits >> place & 1 ? count : SHUFFLE_ZERO;
            if (bits >> place & 1)
                gathers[bits][count++] = place;
        }
    }
}

SHUFFLES static void shuffle(uint8_t *to, const uint8_t *from, const uint8_t *order)
{
    _mm_storeu_si64(to, _mm_shuffle_epi8(_mm_loadu_si64(from), _mm_loadu_si64(order)));
}

static uint32_t size_of_bits(uint32_t size)
{
    return (size + TRACE_FRAME_GROUP - 1) / TRACE_FRAME_GROUP * 2;
}

/* These two return the squeezed size. */
SHUFFLES static uint32_t squeeze(uint8_t *start, const uint8_t *from, uint32_t size)
{
    uint8_t *bits_end = start + size_of_bits(size);
    uint8_t *to = bits_end;

    for (uint8_t *bits = start; bits < bits_end; from += TRACE_FRAME_GROUP, bits += 2) {
        __m128i zeros = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)from), _mm_setzero_si128());
        uint16_t pair = (uint16_t)~_mm_movemask_epi8(zeros);

        memcpy(bits, &pair, sizeof(pair));
        shuffle(to, from, gathers[pair & UINT8_MAX]);
        shuffle(to + __builtin_popcount(pair & UINT8_MAX), from + HALF, gathers[pair >> HALF]);
        to += __builtin_popcount(pair);
    }
    return (uint32_t)(to - start);
}

/* It stops once that is above `left`. */
SHUFFLES static uint32_t unsqueeze(uint8_t *to, const uint8_t *start, uint32_t size, uint32_t left)
{
    const uint8_t *bits_end = start + size_of_bits(size);
    uint32_t used = size_of_bits(size);

    for (const uint8_t *bits = start; bits < bits_end && used <= left; to += TRACE_FRAME_GROUP, bits += 2) {
        uint8_t low = bits[0], high = bits[1];

        shuffle(to, start + used, scatters[low]);
        used += (uint32_t)__builtin_popcount(low);
        shuffle(to + HALF, start + used, scatters[high]);
        used += (uint32_t)__builtin_popcount(high);
    }
    return used;
}

uint32_t trace_frame_put(uint8_t *entry, const struct trace_chunk *chunk)
{
    uint8_t *place = trace_frame_place(entry);
    struct frame_entry header = {chunk->time, chunk->size, chunk->bytes != place};

    memcpy(entry, &header, sizeof(header));
    return sizeof(header) + (header.is_squeezed ? squeeze(place, chunk->bytes, chunk->size) : chunk->size);
}

uint32_t trace_frame_get(const uint8_t *entry, uint32_t left, struct trace_chunk *chunk,
                         uint8_t room[TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING])
{
    struct frame_entry header = {0};

    memcpy(&header, entry, MIN(left, sizeof(header)));
    if (left < sizeof(header) || header.size > TRACE_CHUNK_BYTES)
        return 0;
    entry += sizeof(header);
    left -= sizeof(header);
    uint32_t used = header.is_squeezed ? unsqueeze(room, entry, header.size, left) : header.size;
    if (used > left)
        return 0;
    if (!header.is_squeezed)
        memcpy(room, entry, used);
    memset(room + header.size, 0, TRACE_CHUNK_PADDING);
    chunk->time = MAX(chunk->time, header.time);
    chunk->bytes = room;
    chunk->size = header.size;
    return sizeof(header) + used;
}
