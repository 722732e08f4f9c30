/*
 * Takes the zero bytes out of a buffer, and puts them back, at the speed of vector instructions.
 *
 * The squeezed form is a bitmap and then the bytes that are not zero. Bit N of the bitmap, counted from the
 * lowest bit of its first byte, is set if byte N of the buffer is not zero. Recordings hold this form, so it
 * is the same for every instruction set.
 */
#pragma once

#include <stdint.h>

/* Bytes are taken in whole groups, so both functions may touch up to one group past the end of a buffer. */
#define SQUEEZE_GROUP 16

static inline uint32_t squeeze_bitmap_size(uint32_t size)
{
    return (size + SQUEEZE_GROUP - 1) / SQUEEZE_GROUP * (SQUEEZE_GROUP / 8);
}

/* Returns the squeezed size. The `size` bytes must be followed by zeros up to the end of their last group. */
uint32_t squeeze(uint8_t *squeezed, const uint8_t *from, uint32_t size);
/* Restores `size` bytes, and returns their squeezed size. It gives up as soon as that exceeds `available`. */
uint32_t unsqueeze(uint8_t *to, const uint8_t *squeezed, uint32_t size, uint32_t available);
