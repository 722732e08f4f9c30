/*
 * Turns lines of hexadecimal x86-64 code into lines that say what the first instruction of each does:
 * its class, its loads and stores, and the bytes it reads and writes.
 */
#include "decoded.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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
