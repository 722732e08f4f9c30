/* Where a gather, a scatter or a masked access keeps its mask, so that a twin can count its elements. */
#pragma once

#include "arch/x86/decoder.h"

struct x86_mask {
    ZydisRegister name;    /* a mask register, or a vector register with a sign bit for each element */
    uint8_t elements;      /* of the memory operand */
    uint8_t element_bytes; /* in a vector register */
    bool is_full;          /* it is a broadcast, which reads the same whichever elements get the result */
};

/* A quick test, which is true of some instructions without a mask too. */
bool x86_may_have_mask(const ZydisDecodedInstruction *info);
/* False unless a mask chooses which memory the instruction touches. */
bool x86_find_mask(const uint8_t *bytes, size_t size, struct x86_mask *mask);
