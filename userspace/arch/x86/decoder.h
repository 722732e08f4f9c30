/* Decodes x86-64 with the Zydis library, for the other files of this folder. No other folder uses Zydis. */
#pragma once

#include "arch/instruction.h"

#include <Zydis/Zydis.h>

struct x86_decoded {
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* These return false if the bytes do not start with a whole instruction. */
bool x86_decode(const uint8_t *bytes, size_t size, struct x86_decoded *decoded);
bool x86_decode_without_operands(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *info);
/* Much quicker, but gives no operands and few attributes. */
bool x86_decode_minimal(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *info);

/* Needs only a minimal decoding, and so takes a repeating instruction for an ordinary one. */
enum instruction_kind x86_kind(const ZydisDecodedInstruction *info);

/* The accesses of struct instruction and of struct effects are these operands, in their order. */
static inline bool x86_is_access(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN;
}
