#include "arch/x86/mask.h"

#include <string.h>

bool x86_may_have_mask(const ZydisDecodedInstruction *info)
{
    switch (info->mnemonic) {
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_MASKMOVQ:
    case ZYDIS_MNEMONIC_VMASKMOVDQU:
    case ZYDIS_MNEMONIC_VMASKMOVPD:
    case ZYDIS_MNEMONIC_VMASKMOVPS:
    case ZYDIS_MNEMONIC_VPMASKMOVD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
        return true;
    default:
        return info->meta.category == ZYDIS_CATEGORY_AVX2GATHER ||
               (info->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && info->raw.evex.aaa &&
                info->raw.modrm.mod != 3);
    }
}

static const ZydisDecodedOperand *operand_encoded_as(const struct x86_decoded *decoded,
                                                     ZydisOperandEncoding how)
{
    const ZydisDecodedOperand *operand = decoded->operands;

    while (operand < decoded->operands + decoded->info.operand_count - 1 && operand->encoding != how)
        operand++;
    return operand;
}

/* Data and indexes may differ in width, and the register that holds fewer decides. */
static unsigned scattered_elements(const struct x86_decoded *decoded, const ZydisDecodedOperand *memory)
{
    const char *name = ZydisMnemonicGetString(decoded->info.mnemonic);
    unsigned index_bits = strstr(name, "erq") ? 64 : 32;
    ZydisRegister data = operand_encoded_as(decoded, ZYDIS_OPERAND_ENCODING_MODRM_REG)->reg.value;

    return MIN(ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, memory->mem.index) / index_bits,
               ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, data) / memory->size);
}

bool x86_find_mask(const uint8_t *bytes, size_t size, struct x86_mask *mask)
{
    struct x86_decoded decoded;
    struct instruction instruction;

    if (!instruction_decode(bytes, size, false, &instruction) || instruction.masking == MASKING_NONE ||
        !x86_decode(bytes, size, &decoded))
        return false;
    const ZydisDecodedOperand *operand = operand_encoded_as(&decoded, ZYDIS_OPERAND_ENCODING_MODRM_RM);

    /* maskmovdqu and its kin name their mask where others name memory, and have a bit for each byte. */
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        *mask = (struct x86_mask){operand->reg.value, (uint8_t)(operand->size / 8), 1, false};
        return true;
    }
    bool is_scattered = instruction.masking == MASKING_SCATTERED;

    *mask = (struct x86_mask){
        .name = decoded.info.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX
                    ? decoded.info.avx.mask.reg
                    : operand_encoded_as(&decoded, ZYDIS_OPERAND_ENCODING_NDSNDD)->reg.value,
        .elements = (uint8_t)(is_scattered ? scattered_elements(&decoded, operand) : operand->element_count),
        .element_bytes = (uint8_t)((is_scattered ? operand->size : operand->element_size) / 8),
        .is_full = decoded.info.avx.broadcast.mode != ZYDIS_BROADCAST_MODE_INVALID,
    };
    return mask->elements != 0;
}
