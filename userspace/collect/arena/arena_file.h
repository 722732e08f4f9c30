/*
 * Reads and writes a process's arena (layout/arena.h) through its descriptor.
 *
 * The process can write anything there, and can shrink the file, at any time. A mapping would then fault, and
 * touching a hole through one would allocate memory. So the collector never maps an arena. It uses pread(),
 * and treats every number that it reads as a claim to be checked.
 */
#pragma once

#include "collect/system/descriptor.h"
#include "layout/arena.h"

#include <stdint.h>

/*
 * Opens the arena behind a handle for reading and writing. Fails with -1 unless it is a memfd with the
 * arena's name.
 */
int arena_reopen(int fd, GError **error);

/*
 * Fails if the header is damaged. Its counts of modules, threads and slots are limited to the sizes of the
 * tables.
 */
bool arena_read_header(int arena, struct arena_header *header, GError **error);
/* What cannot be read comes back as zeros. */
void arena_read(int arena, uint64_t offset, void *destination, size_t size);
/* Failures are ignored: a process that misses an answer only waits a little longer. */
void arena_write(int arena, uint64_t offset, const void *source, size_t size);
/* Reads `count` entries of `size` bytes into a new array, for g_free(). */
void *arena_read_table(int arena, uint64_t offset, size_t count, size_t size);
struct arena_module arena_read_module(int arena, uint32_t index);

/*
 * The cycle count at which the first thread began to count, or 0. It is a little off while that thread runs.
 */
uint64_t arena_read_start(int arena);

/* Whether any part of the range has memory behind it. Otherwise it is a hole, and all zeros. */
bool arena_has_data(int arena, uint64_t offset, uint64_t size);

/* See arena_header.changes. */
uint32_t arena_read_changes(int arena);
/* Releases a process that is waiting for the collector to see these `changes`. */
void arena_acknowledge(int arena, uint32_t changes);
/* Tells the process the generation of its code map (collect/modules/code_map.h). */
void arena_write_generation(int arena, uint32_t generation);
/* These zero a range, or all the slots, and give the memory back to the system. */
bool arena_clear(int arena, uint64_t offset, uint64_t size);
bool arena_clear_slots(int arena, GError **error);
