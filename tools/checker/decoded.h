/* What an instruction does, as far as its bytes tell. */
#pragma once

#include <Zydis/Zydis.h>
#include <string.h>

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct accesses {
    unsigned count, bytes;
};

static inline const char *classify(const struct decoded *code)
{
    const ZydisDecodedInstruction *instruction = &code->instruction;
    ZydisInstructionCategory category = instruction->meta.category;
    const char *name = ZydisMnemonicGetString(instruction->mnemonic);
    ZyanBool relative = (instruction->attributes & ZYDIS_ATTRIB_IS_RELATIVE) &&
                        code->operands[0].type != ZYDIS_OPERAND_TYPE_MEMORY;

    if (instruction->mnemonic == ZYDIS_MNEMONIC_NOP)
        return "nop";
    if (instruction->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
        return "rep";
    if (strstr(name, "gather") || strstr(name, "maskmov"))
        return "masked";
    if (category == ZYDIS_CATEGORY_CALL)
        return relative ? "call" : "indirect_call";
    if (category == ZYDIS_CATEGORY_UNCOND_BR)
        return relative ? "jump" : "indirect_jump";
    if (category == ZYDIS_CATEGORY_COND_BR)
        return "cond";
    return category == ZYDIS_CATEGORY_RET ? "return" : "plain";
}

/* Implicit operands count too, which covers the stack accesses of push, pop, call and ret. */
static inline struct accesses find_accesses(const struct decoded *code, ZydisOperandActions actions)
{
    struct accesses found = {0, 0};

    if (code->instruction.mnemonic == ZYDIS_MNEMONIC_NOP ||
        code->instruction.meta.category == ZYDIS_CATEGORY_PREFETCH)
        return found;
    for (unsigned i = 0; i < code->instruction.operand_count; i++) {
        const ZydisDecodedOperand *operand = &code->operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN &&
            (operand->actions & actions)) {
            found.count++;
            found.bytes += operand->size / 8;
        }
    }
    return found;
}
