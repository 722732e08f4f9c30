#include "finishing.h"

#include "arch/patch.h"
#include "code.h"
#include "early_calls.h"
#include "layout/clock.h"
#include "recursions.h"
#include "static_start.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Calls of the functions in `gated`, which may be NULL, stay as they are. Returns whether anything changed.
 */
static bool redirect_block(const struct notes *notes, GHashTable *gated, struct address_range twin,
                           uint8_t *bytes)
{
    g_autoptr(GArray) branches = code_find_branches(twin, bytes);
    bool changed = false;

    for (guint i = 0; i < branches->len; i++) {
        const struct outline *branch = &g_array_index(branches, struct outline, i);
        const struct function *callee = code_callee(notes, branch);

        if (!callee || callee->refusal != NOTE_COUNTED || !callee->block_count ||
            (gated && g_hash_table_contains(gated, callee)))
            continue;
        changed |= patch_branch_target(bytes + (branch->address - twin.start), branch,
                                       notes->blocks[callee->first_block].twin.start);
    }
    return changed;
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
        charge += code_count_instructions(code, block->code.end - block->code.start) - CLOCK_UNFINISHED_BIAS;
        memcpy(number, &charge, sizeof charge);
        changed = true;
    }
    return changed;
}

static bool finish_function(const struct image *image, const struct notes *notes,
                            const struct function *function, GHashTable *recursions, GError **error)
{
    GHashTable *gated = g_hash_table_contains(recursions, function) ? recursions : NULL;
    size_t size = function->twin.end - function->twin.start;
    size_t code_size = function->code.end - function->code.start;
    g_autofree uint8_t *bytes = g_malloc(size + 1);
    g_autofree uint8_t *code = g_malloc(code_size + 1);
    bool changed = false;

    if (!code_read(image, function->twin.start, bytes, size, error) ||
        (function->has_clock && code_size && !code_read(image, function->code.start, code, code_size, error)))
        return false;
    for (uint32_t i = 0; i < function->block_count; i++) {
        const struct block *block = &notes->blocks[function->first_block + i];
        uint8_t *own = bytes + (block->twin.start - function->twin.start);

        changed |= redirect_block(notes, gated, block->twin, own);
        if (function->has_clock)
            changed |= complete_charge(notes, block, code + (block->code.start - function->code.start), own);
    }
    changed |= redirect_block(notes, gated, function->third_body,
                              bytes + (function->third_body.start - function->twin.start));
    return !changed || code_write(image, function->twin.start, bytes, size, error);
}

static bool write_hashes(struct image *image, GError **error)
{
    uint64_t address = image_module(image)->anchor, identity = 0, notes_checksum = 0;
    struct module_anchor anchor;

    if (!image_compute_hashes(image, &identity, &notes_checksum, error) ||
        !code_read(image, address, &anchor, sizeof anchor, error))
        return false;
    anchor.identity = identity;
    anchor.notes_checksum = notes_checksum;
    return code_write(image, address, &anchor, sizeof anchor, error);
}

static bool flag_early_functions(const struct image *image, const struct notes *notes, GError **error)
{
    g_autoptr(GHashTable) early = early_calls_find(image, notes);

    for (uint32_t i = 0; i < notes->function_count; i++) {
        const struct function *function = &notes->functions[i];
        uint8_t flags = function->flags | NOTE_FUNCTION_EARLY;

        if (g_hash_table_contains(early, function) &&
            !code_write(image, function->flags_address, &flags, sizeof flags, error))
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
    g_autoptr(GHashTable) recursions = recursions_find(image, notes, error);

    if (!recursions)
        return false;
    for (uint32_t i = 0; i < notes->function_count; i++) {
        const struct function *function = &notes->functions[i];

        if (function->refusal == NOTE_COUNTED && !finish_function(image, notes, function, recursions, error))
            return false;
    }
    const uint32_t yes = 1;

    return flag_early_functions(image, notes, error) && static_start_install(file, path, error) &&
           code_write(image, notes->module.address + offsetof(struct note_module, has_whole_charges), &yes,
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
