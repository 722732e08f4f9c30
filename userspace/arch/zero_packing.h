/*
 * Takes the zero bytes out of a buffer, and puts them back, at the speed of vector instructions.
 *
 * The packed form is a bitmap and then the bytes that are not zero. Bit N of the bitmap, counted from the
 * lowest bit of its first byte, is set if byte N of the buffer is not zero. Recordings hold this form, so it
 * is the same for every instruction set.
 */
#pragma once

#include <stdint.h>

/* Bytes are taken in whole groups, so both functions may touch up to one group past the end of a buffer. */
#define ZERO_PACKING_GROUP 16

static inline uint32_t zero_packing_bitmap_size(uint32_t size)
{
    return (size + ZERO_PACKING_GROUP - 1) / ZERO_PACKING_GROUP * (ZERO_PACKING_GROUP / 8);
}

/* Returns the packed size. The `size` bytes must be followed by zeros up to the end of their last group. */
uint32_t pack_zeros(uint8_t *packed, const uint8_t *from, uint32_t size);
/* Restores `size` bytes, and returns their packed size. It gives up as soon as that exceeds `available`. */
uint32_t unpack_zeros(uint8_t *to, const uint8_t *packed, uint32_t size, uint32_t available);
