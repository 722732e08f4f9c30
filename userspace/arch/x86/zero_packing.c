/* Implements arch/zero_packing.h with the byte shuffle of SSSE3, half a group at a time. */
#include "arch/zero_packing.h"

#include <immintrin.h>
#include <string.h>

/* Every processor that can record has these instructions. */
#define SHUFFLES __attribute__((target("ssse3,popcnt")))
#define HALF (ZERO_PACKING_GROUP / 2)
#define SHUFFLE_ZERO 0x80 /* in a shuffle, gives a zero byte */

/* For each byte of the bitmap, the shuffles that take the zeros out of eight bytes and put them back. */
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

SHUFFLES uint32_t pack_zeros(uint8_t *packed, const uint8_t *from, uint32_t size)
{
    uint8_t *bits_end = packed + zero_packing_bitmap_size(size);
    uint8_t *to = bits_end;

    for (uint8_t *bits = packed; bits < bits_end; from += ZERO_PACKING_GROUP, bits += 2) {
        __m128i zeros = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)from), _mm_setzero_si128());
        uint16_t pair = (uint16_t)~_mm_movemask_epi8(zeros);

        memcpy(bits, &pair, sizeof(pair));
        shuffle(to, from, gathers[pair & UINT8_MAX]);
        shuffle(to + __builtin_popcount(pair & UINT8_MAX), from + HALF, gathers[pair >> HALF]);
        to += __builtin_popcount(pair);
    }
    return (uint32_t)(to - packed);
}

SHUFFLES uint32_t unpack_zeros(uint8_t *to, const uint8_t *packed, uint32_t size, uint32_t available)
{
    const uint8_t *bits_end = packed + zero_packing_bitmap_size(size);
    uint32_t used = zero_packing_bitmap_size(size);

    for (const uint8_t *bits = packed; bits < bits_end && used <= available;
         to += ZERO_PACKING_GROUP, bits += 2) {
        uint8_t low = bits[0], high = bits[1];

        shuffle(to, packed + used, scatters[low]);
        used += (uint32_t)__builtin_popcount(low);
        shuffle(to + HALF, packed + used, scatters[high]);
        used += (uint32_t)__builtin_popcount(high);
    }
    return used;
}
