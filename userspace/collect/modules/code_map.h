/*
 * Which file a process has, or had, at each address of code.
 *
 * Ticks and jump targets are resolved up to a second after they happen, and by then another library may be at
 * the same address. So the map has a *generation*, a number that goes up whenever a mapping loses its place.
 * Each tick and each target carries the generation at its time, and the map remembers the mappings that were
 * replaced.
 *
 * One thread may add to a map while another searches it.
 */
#pragma once

#include "collect/modules/code_files.h"

struct code_mapping {
    struct mapping mapping;
    const struct code_file *file; /* NULL for the vdso, and if the file could not be opened */
    bool is_closed;               /* code_map_close() has been called on it */
};

struct code_map *code_map_new(void);
void code_map_free(struct code_map *map);

/*
 * Adds a mapping, in place of any that it overlaps. If one of those had not been closed, its end came at an
 * unknown time, and addresses may have been resolved wrongly. Its file is then returned, and otherwise NULL.
 */
const struct code_file *code_map_add(struct code_map *map, const struct code_mapping *code);
/*
 * Call just before the code at `address` is unmapped. Later generations then get whatever is added there
 * next.
 */
void code_map_close(struct code_map *map, uint64_t address);
uint32_t code_map_generation(struct code_map *map);
/*
 * Finds what was at `address` in that generation, or else came there later. Returns false if nothing is
 * known.
 */
bool code_map_find(struct code_map *map, uint64_t address, uint32_t generation, struct code_mapping *code);
