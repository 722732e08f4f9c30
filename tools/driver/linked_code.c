#include "linked_code.h"

#include "arch/code_walk.h"

#include <errno.h>
#include <unistd.h>

bool linked_code_read(const struct image *image, uint64_t address, void *bytes, size_t size, GError **error)
{
    uint64_t offset = 0;

    errno = ENODATA;
    return (image_file_offset(image, address, &offset) &&
            pread(image_fd(image), bytes, size, (off_t)offset) == (ssize_t)size) ||
           fail_errno(error, errno, "cannot read the code of %s", image_label(image));
}

bool linked_code_write(const struct image *image, uint64_t address, const void *bytes, size_t size,
                       GError **error)
{
    uint64_t offset = 0;

    errno = ENOSPC; /* what a short write means */
    return (image_file_offset(image, address, &offset) &&
            pwrite(image_fd(image), bytes, size, (off_t)offset) == (ssize_t)size) ||
           fail_errno(error, errno, "cannot write to %s", image_label(image));
}

uint8_t *linked_code_read_range(const struct image *image, struct address_range range, GError **error)
{
    size_t size = range.end - range.start;
    g_autofree uint8_t *bytes = g_malloc(size + 1); /* g_malloc(0) would return NULL */

    return size == 0 || linked_code_read(image, range.start, bytes, size, error) ? g_steal_pointer(&bytes)
                                                                                 : NULL;
}

GArray *linked_code_find_calls(const struct notes *notes, struct address_range range, const uint8_t *bytes)
{
    GArray *calls = g_array_new(FALSE, FALSE, sizeof(struct linked_call));

    for (struct code_walk walk = code_walk_start(range, bytes); code_walk_step(&walk);) {
        if (!walk.instruction.distance_bits)
            continue;
        struct linked_call call = {walk.instruction, notes_find_function(notes, walk.instruction.target)};

        if (call.callee && call.callee->code.start == call.branch.target)
            g_array_append_val(calls, call);
    }
    return calls;
}
