#include "arch/x86/decoder.h"

bool x86_decode(const uint8_t *bytes, size_t size, struct x86_decoded *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderContext context;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, &context, bytes, size, &decoded->info)) &&
           ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoder, &context, &decoded->info, decoded->operands,
                                                   decoded->info.operand_count));
}

bool x86_decode_without_operands(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *info)
{
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, info));
}

bool x86_decode_minimal(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *info)
{
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, info));
}

enum instruction_kind x86_kind(const ZydisDecodedInstruction *info)
{
    bool is_direct = info->raw.imm[0].size != 0;

    switch (info->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return INSTRUCTION_CONDITIONAL_JUMP;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return is_direct ? INSTRUCTION_JUMP : INSTRUCTION_INDIRECT_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return is_direct ? INSTRUCTION_CALL : INSTRUCTION_INDIRECT_CALL;
    case ZYDIS_CATEGORY_RET:
        return INSTRUCTION_RETURN;
    default:
        return info->mnemonic == ZYDIS_MNEMONIC_NOP ? INSTRUCTION_NOP : INSTRUCTION_ORDINARY;
    }
}
