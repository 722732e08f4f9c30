/* The code of a file that has just been linked. */
#pragma once

#include "elf/image.h"

bool code_read(const struct image *image, uint64_t address, void *bytes, size_t size, GError **error);
bool code_write(const struct image *image, uint64_t address, const void *bytes, size_t size, GError **error);

/* A jump or call whose target is in the instruction. */
struct direct_branch {
    uint64_t end; /* of the instruction */
    uint64_t target;
    uint8_t distance_size; /* the bytes before `end` that hold the distance to the target */
};

/* Those in `range`, whose bytes are given, up to the first data in inline assembly. */
GArray *code_find_branches(struct address_range range, const uint8_t *bytes);
/* The function that a branch calls, if it has a note. */
const struct function *code_callee(const struct notes *notes, const struct direct_branch *branch);
/* Like a report, it leaves out nops, and what follows bytes that are no instruction. */
int32_t code_count_instructions(const uint8_t *bytes, size_t size);
