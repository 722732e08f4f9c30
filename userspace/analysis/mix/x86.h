/* What x86.c and x86_effects.c share. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>

struct decoded {
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

bool x86_decode(const uint8_t *bytes, size_t size, struct decoded *decoded);

/* An instruction's accesses, if it has any, are these operands in their order. */
static inline bool x86_is_access(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN;
}
