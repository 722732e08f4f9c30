/* Sixteen bytes in one vector register. C's operators work on all of them at once. */
#pragma once

#include <stdint.h>

#define BYTE_VECTOR_SIZE 16

typedef int8_t byte_vector __attribute__((vector_size(BYTE_VECTOR_SIZE)));

/* Turns the result of a comparison into bits: bit N is set if byte N compared true. */
static inline unsigned byte_vector_bits(byte_vector comparison);

/* Inner loops use it, so it is defined in a header: the byte_vector.h of the instruction set's folder. */
#include ARCH_BYTE_VECTOR_HEADER
