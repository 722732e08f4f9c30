/* Reads, searches and writes the code of a file that has just been linked. */
#pragma once

#include "arch/outline.h"
#include "elf/image.h"

/* Both take an address in the loaded file, not an offset. */
bool code_read(const struct image *image, uint64_t address, void *bytes, size_t size, GError **error);
bool code_write(const struct image *image, uint64_t address, const void *bytes, size_t size, GError **error);

/*
 * The struct outline of each direct jump and call in `range`, whose bytes are given. The search ends at bytes
 * that are no instruction, such as data in inline assembly.
 */
GArray *code_find_branches(struct address_range range, const uint8_t *bytes);
/* The function at whose start a branch lands, or NULL if no function with a note starts there. */
const struct function *code_callee(const struct notes *notes, const struct outline *branch);
/* Counts as a report does: without nops, and only up to the first bytes that are no instruction. */
int32_t code_count_instructions(const uint8_t *bytes, size_t size);
