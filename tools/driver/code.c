#include "code.h"

#include "arch/code_walk.h"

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

GArray *code_find_branches(struct address_range range, const uint8_t *bytes)
{
    GArray *branches = g_array_new(FALSE, FALSE, sizeof(struct outline));

    for (struct code_walk walk = code_walk_start(range, bytes); code_walk_step(&walk);) {
        if (walk.instruction.distance_bits)
            g_array_append_val(branches, walk.instruction);
    }
    return branches;
}

const struct function *code_callee(const struct notes *notes, const struct outline *branch)
{
    const struct function *callee = notes_find_function(notes, branch->target);

    return callee && callee->code.start == branch->target ? callee : NULL;
}

int32_t code_count_instructions(const uint8_t *bytes, size_t size)
{
    int32_t count = 0;

    for (struct code_walk walk = code_walk_start((struct address_range){0, size}, bytes);
         code_walk_step(&walk);)
        count += walk.instruction.kind != INSTRUCTION_NOP;
    return count;
}
