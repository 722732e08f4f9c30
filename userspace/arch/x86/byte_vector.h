/* Implements arch/byte_vector.h with SSE2. Only that header includes this one. */
#pragma once

#include <emmintrin.h>

static inline unsigned byte_vector_bits(byte_vector comparison)
{
    return (unsigned)_mm_movemask_epi8((__m128i)comparison);
}
