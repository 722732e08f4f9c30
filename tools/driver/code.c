#include "code.h"

#include <Zydis/Zydis.h>
#include <errno.h>
#include <unistd.h>

bool code_read(const struct image *image, uint64_t address, void *bytes, size_t size, GError **error)
{
    uint64_t offset = 0;

    errno = ENODATA;
    return (image_file_offset(image, address, &offset) &&
            pread(image_fd(image), bytes, size, (off_t)offset) == (ssize_t)size) ||
           fail_errno(error, errno, "cannot read the code of %s", image_label(image));
}

bool code_write(const struct image *image, uint64_t address, const void *bytes, size_t size, GError **error)
{
    uint64_t offset = 0;

    errno = ENOSPC; /* what a short write means */
    return (image_file_offset(image, address, &offset) &&
            pwrite(image_fd(image), bytes, size, (off_t)offset) == (ssize_t)size) ||
           fail_errno(error, errno, "cannot write to %s", image_label(image));
}

static bool decode(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *instruction)
{
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, instruction));
}

GArray *code_find_branches(struct address_range range, const uint8_t *bytes)
{
    GArray *branches = g_array_new(FALSE, FALSE, sizeof(struct direct_branch));
    ZydisDecodedInstruction instruction;

    for (uint64_t at = range.start; decode(bytes + (at - range.start), range.end - at, &instruction);) {
        const struct ZydisDecodedInstructionRawImm_ *operand = &instruction.raw.imm[0];

        at += instruction.length;
        if (operand->is_relative)
            g_array_append_vals(branches,
                                &(struct direct_branch){at, at + operand->value.u, operand->size / 8}, 1);
    }
    return branches;
}

const struct function *code_callee(const struct notes *notes, const struct direct_branch *branch)
{
    const struct function *callee = notes_find_function(notes, branch->target);

    return callee && callee->code.start == branch->target ? callee : NULL;
}

int32_t code_count_instructions(const uint8_t *bytes, size_t size)
{
    ZydisDecodedInstruction instruction;
    int32_t count = 0;

    for (size_t at = 0; decode(bytes + at, size - at, &instruction); at += instruction.length)
        count += instruction.mnemonic != ZYDIS_MNEMONIC_NOP;
    return count;
}
