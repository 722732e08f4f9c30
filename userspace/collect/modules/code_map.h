/*
 * Where a process has, or had, code. Ticks are read a second late, so each carries the map's generation,
 * which goes up when one mapping takes another's place. One thread may add to a map while another asks it.
 */
#pragma once

#include "collect/modules/code_files.h"

struct code_mapping {
    struct mapping mapping;
    const struct code_file *file; /* NULL for the vdso, and if the file could not be opened */
    bool is_closed;
};

struct code_map *code_map_new(void);
void code_map_free(struct code_map *map);

/* Returns a file whose place it took at a time that is not known, or NULL. */
const struct code_file *code_map_add(struct code_map *map, const struct code_mapping *span);
/* The code there is about to be unmapped: from now on the place is that of whatever is next found there. */
void code_map_close(struct code_map *map, uint64_t address);
uint32_t code_map_generation(struct code_map *map);
/* False if no file is known to have been there, then or later. */
bool code_map_find(struct code_map *map, uint64_t address, uint32_t generation, struct code_mapping *span);
