#include "finishing.h"

#include "early_calls.h"
#include "elf/image.h"
#include "layout/clock.h"
#include "static_start.h"

#include <Zydis/Zydis.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool read_loaded(const struct image *image, uint64_t address, void *bytes, size_t size, GError **error)
{
    uint64_t offset = 0;

    errno = ENODATA;
    return (image_file_offset(image, address, &offset) &&
            pread(image_fd(image), bytes, size, (off_t)offset) == (ssize_t)size) ||
           fail_errno(error, errno, "cannot read the code of %s", image_label(image));
}

static bool write_loaded(const struct image *image, uint64_t address, const void *bytes, size_t size,
                         GError **error)
{
    uint64_t offset = 0;

    errno = ENOSPC; /* what a short write means */
    return (image_file_offset(image, address, &offset) &&
            pwrite(image_fd(image), bytes, size, (off_t)offset) == (ssize_t)size) ||
           fail_errno(error, errno, "cannot write to %s", image_label(image));
}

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
static int32_t count_instructions(const uint8_t *bytes, size_t size)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    int32_t count = 0;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    for (size_t at = 0;
         ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes + at, size - at, &instruction));
         at += instruction.length)
        count += instruction.mnemonic != ZYDIS_MNEMONIC_NOP;
    return count;
}

/* `code` is the dormant body and `bytes` the twin, each from the block on. Returns whether anything changed.
 */
static bool complete_charge(const struct notes *notes, const struct block *block, const uint8_t *code,
                            uint8_t *bytes)
{
    bool changed = false;

    for (uint32_t i = block->first_site; i < block->first_site + block->site_count; i++) {
        int32_t charge;

        if (notes->sites[i].kind != NOTE_SITE_CHARGE || notes->sites[i].patch < sizeof charge)
            continue;
        uint8_t *number = bytes + notes->sites[i].patch - sizeof charge;
        memcpy(&charge, number, sizeof charge);
        charge += count_instructions(code, block->code.end - block->code.start) - CLOCK_UNFINISHED_BIAS;
        memcpy(number, &charge, sizeof charge);
        changed = true;
    }
    return changed;
}

static bool finish_function(const struct image *image, const struct notes *notes,
                            const struct function *function, GError **error)
{
    size_t size = function->twin.end - function->twin.start;
    size_t code_size = function->code.end - function->code.start;
    g_autofree uint8_t *bytes = g_malloc(size + 1);
    g_autofree uint8_t *code = g_malloc(code_size + 1);
    bool changed = false;

    if (!read_loaded(image, function->twin.start, bytes, size, error) ||
        (function->has_clock && code_size &&
         !read_loaded(image, function->code.start, code, code_size, error)))
        return false;
    for (uint32_t i = 0; i < function->block_count; i++) {
        const struct block *block = &notes->blocks[function->first_block + i];
        uint8_t *own = bytes + (block->twin.start - function->twin.start);

        changed |= redirect_block(notes, block->twin, own);
        if (function->has_clock)
            changed |= complete_charge(notes, block, code + (block->code.start - function->code.start), own);
    }
    changed |= redirect_block(notes, function->third_body,
                              bytes + (function->third_body.start - function->twin.start));
    return !changed || write_loaded(image, function->twin.start, bytes, size, error);
}

static bool write_hashes(struct image *image, GError **error)
{
    uint64_t address = image_module(image)->anchor, identity = 0, notes_checksum = 0;
    struct module_anchor anchor;

    if (!image_compute_hashes(image, &identity, &notes_checksum, error) ||
        !read_loaded(image, address, &anchor, sizeof anchor, error))
        return false;
    anchor.identity = identity;
    anchor.notes_checksum = notes_checksum;
    return write_loaded(image, address, &anchor, sizeof anchor, error);
}

static bool flag_early_functions(const struct image *image, const struct notes *notes, GError **error)
{
    g_autoptr(GHashTable) early = early_calls_find(image, notes);

    for (uint32_t i = 0; i < notes->function_count; i++) {
        const struct function *function = &notes->functions[i];
        uint8_t flags = function->flags | NOTE_FUNCTION_EARLY;

        if (g_hash_table_contains(early, function) &&
            !write_loaded(image, function->flags_address, &flags, sizeof flags, error))
            return false;
    }
    return true;
}

static bool finish_file(int file, const char *path, bool *has_functions, GError **error)
{
    g_autoptr(Image) image = image_open(file, path, error);
    const struct notes *notes = image ? image_notes(image, error) : NULL;

    if (!notes)
        return false;
    *has_functions = notes->function_count != 0;
    if (image_is_finished(image))
        return true;
    for (uint32_t i = 0; i < notes->function_count; i++) {
        const struct function *function = &notes->functions[i];

        if (function->refusal == NOTE_COUNTED && !finish_function(image, notes, function, error))
            return false;
    }
    const uint32_t yes = 1;

    return flag_early_functions(image, notes, error) && static_start_install(file, path, error) &&
           write_loaded(image, notes->module.address + offsetof(struct note_module, has_whole_charges), &yes,
                        sizeof yes, error) &&
           write_hashes(image, error);
}

/* The linker gave the file the mode that the umask allows, which may let not even its owner in. */
static int open_whatever_its_mode(const char *path)
{
    const mode_t needed = S_IRUSR | S_IWUSR;
    struct stat status;

    if (stat(path, &status) != 0)
        return -1;
    if ((status.st_mode & needed) == needed)
        return open(path, O_RDWR | O_CLOEXEC);
    int file = chmod(path, status.st_mode | needed) == 0 ? open(path, O_RDWR | O_CLOEXEC) : -1;

    if (file >= 0 && fchmod(file, status.st_mode) != 0) {
        close(file);
        return -1;
    }
    return file;
}

bool finishing_write(const char *path, bool *has_functions, GError **error)
{
    int file = open_whatever_its_mode(path);

    *has_functions = false;
    if (file < 0)
        return fail_errno(error, errno, "cannot write to %s", path);
    bool done = !image_has_notes(file) || finish_file(file, path, has_functions, error);

    /* A network file system may tell of a failed write only now. */
    return close(file) == 0 ? done : done && fail_errno(error, errno, "cannot write to %s", path);
}
