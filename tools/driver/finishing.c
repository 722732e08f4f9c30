#include "finishing.h"

#include "elf/image.h"
#include "layout/clock.h"

#include <Zydis/Zydis.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Where a call from a twin is to go instead of `target`, or 0. */
static uint64_t twin_entry(const struct notes *notes, uint64_t target)
{
    const struct function *callee = notes_find_function(notes, target);

    if (!callee || callee->code.start != target || callee->refusal != NOTE_COUNTED || !callee->block_count)
        return 0;
    return notes->blocks[callee->first_block].twin.start;
}

/* Data in inline assembly ends the work on its block. Returns whether anything changed. */
static bool redirect_block(const struct notes *notes, struct address_range twin, uint8_t *bytes)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    bool changed = false;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    for (uint64_t at = twin.start;
         ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, twin.end - at, &instruction));
         bytes += instruction.length) {
        const struct ZydisDecodedInstructionRawImm_ *operand = &instruction.raw.imm[0];

        at += instruction.length;
        if (!operand->is_relative || operand->size != 32)
            continue;
        uint64_t entry = twin_entry(notes, at + operand->value.u);
        int32_t distance = (int32_t)(entry - at);

        if (entry && at + (uint64_t)(int64_t)distance == entry) {
            memcpy(bytes + operand->offset, &distance, sizeof distance);
            changed = true;
        }
    }
    return changed;
}

/* Like a report, it leaves out nops, and what follows bytes that are no instruction. */
static int32_t count_instructions(const struct image *image, struct address_range code)
{
    size_t size = code.end - code.start;
    g_autofree uint8_t *bytes = g_malloc(size + 1);
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    uint64_t offset = 0;
    int32_t count = 0;

    if (!image_file_offset(image, code.start, &offset) ||
        pread(image_fd(image), bytes, size, (off_t)offset) != (ssize_t)size)
        return 0;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t at = 0;
         ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes + at, size - at, &instruction));
         at += instruction.length)
        count += instruction.mnemonic != ZYDIS_MNEMONIC_NOP;
    return count;
}

/* `bytes` are those of the twin, from the block's on. Returns whether anything changed. */
static bool complete_charge(const struct image *image, const struct notes *notes, const struct block *block,
                            uint8_t *bytes)
{
    bool changed = false;

    for (uint32_t i = block->first_site; i < block->first_site + block->site_count; i++) {
        int32_t charge;

        if (notes->sites[i].kind != NOTE_SITE_CHARGE || notes->sites[i].patch < sizeof charge)
            continue;
        uint8_t *number = bytes + notes->sites[i].patch - sizeof charge;
        memcpy(&charge, number, sizeof charge);
        charge += count_instructions(image, block->code) - CLOCK_UNFINISHED_BIAS;
        memcpy(number, &charge, sizeof charge);
        changed = true;
    }
    return changed;
}

static bool finish_function(const struct image *image, const struct notes *notes,
                            const struct function *function, GError **error)
{
    ssize_t size = (ssize_t)(function->twin.end - function->twin.start);
    g_autofree uint8_t *bytes = g_malloc((size_t)size);
    uint64_t offset = 0;
    bool changed = false;

    if (!image_file_offset(image, function->twin.start, &offset) ||
        pread(image_fd(image), bytes, (size_t)size, (off_t)offset) != size)
        return fail(error, DBMBPF_ERROR_DAMAGED, "%s lacks the twin of %s", image_label(image),
                    function->name);
    for (uint32_t i = 0; i < function->block_count; i++) {
        const struct block *block = &notes->blocks[function->first_block + i];
        uint8_t *own = bytes + (block->twin.start - function->twin.start);

        changed |= redirect_block(notes, block->twin, own);
        changed |= complete_charge(image, notes, block, own);
    }
    changed |= redirect_block(notes, function->third_body,
                              bytes + (function->third_body.start - function->twin.start));
    if (changed && pwrite(image_fd(image), bytes, (size_t)size, (off_t)offset) != size)
        return fail_errno(error, errno, "cannot write to %s", image_label(image));
    return true;
}

static bool finish_file(int file, const char *path, GError **error)
{
    g_autoptr(Image) image = image_open(file, path, error);
    const struct notes *notes = image ? image_notes(image, error) : NULL;

    for (uint32_t i = 0; notes && i < notes->function_count; i++) {
        const struct function *function = &notes->functions[i];

        if (function->refusal == NOTE_COUNTED && !finish_function(image, notes, function, error))
            return false;
    }
    return notes != NULL;
}

bool finishing_write(const char *path, GError **error)
{
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return true;
    int file = open(path, O_RDWR | O_CLOEXEC);

    if (file < 0)
        return fail_errno(error, errno, "cannot write to %s", path);
    bool done = !image_has_notes(file) || finish_file(file, path, error);

    close(file);
    return done;
}
