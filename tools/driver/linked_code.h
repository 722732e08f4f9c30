/*
 * Reads, searches and writes the code of a file that has just been linked. Addresses are the file's virtual
 * addresses, not offsets in it.
 */
#pragma once

#include "arch/instruction_outline.h"
#include "base/range.h"
#include "elf/image.h"

bool linked_code_read(const struct image *image, uint64_t address, void *bytes, size_t size, GError **error);
bool linked_code_write(const struct image *image, uint64_t address, const void *bytes, size_t size,
                       GError **error);
/* Returns the bytes of the range, for g_free(). NULL only with an error, even if the range is empty. */
uint8_t *linked_code_read_range(const struct image *image, struct address_range range, GError **error);

/* A direct call or jump to the first byte of a function that has a note. */
struct linked_call {
    struct outline branch;
    const struct function *callee;
};

/*
 * Returns each struct linked_call in `range`, whose bytes are given. The search ends at bytes that are no
 * instruction, such as data in inline assembly.
 */
GArray *linked_code_find_calls(const struct notes *notes, struct address_range range, const uint8_t *bytes);
