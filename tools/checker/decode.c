/*
 * Turns lines of hexadecimal x86-64 code into lines that say what the first instruction of each does:
 * its class, its loads and stores, and the bytes it reads and writes.
 */
#include <Zydis/Zydis.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct accesses {
    unsigned count, bytes;
};

static const char *classify(const struct decoded *code)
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
static struct accesses find_accesses(const struct decoded *code, ZydisOperandActions actions)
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

static size_t parse_hex(const char *line, ZyanU8 *bytes)
{
    size_t length = strcspn(line, "\n") / 2;

    for (size_t i = 0; i < length; i++)
        bytes[i] = strtoul((char[]){line[2 * i], line[2 * i + 1], '\0'}, NULL, 16);
    return length;
}

int main(void)
{
    char line[2 * ZYDIS_MAX_INSTRUCTION_LENGTH + 2];
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    while (fgets(line, sizeof line, stdin)) {
        ZyanU8 bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
        size_t length = parse_hex(line, bytes);
        struct decoded code;

        if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, bytes, length, &code.instruction, code.operands))) {
            fprintf(stderr, "decode: not an instruction: %s", line);
            return EXIT_FAILURE;
        }
        struct accesses reads = find_accesses(&code, ZYDIS_OPERAND_ACTION_MASK_READ);
        struct accesses writes = find_accesses(&code, ZYDIS_OPERAND_ACTION_MASK_WRITE);
        printf("%s %u %u %u %u\n", classify(&code), reads.count, writes.count, reads.bytes, writes.bytes);
    }
    return EXIT_SUCCESS;
}
