/*
 * A target's arena (layout/arena.h). The target can write anything there, and shrink the file, at any time.
 * So it is read and never mapped, and only where there is data, since a hole costs no memory.
 */
#pragma once

#include "collect/system/descriptor.h"
#include "layout/arena.h"

#include <stdint.h>

/* A descriptor for reading and writing, if `fd` is a memfd with the arena's name, and otherwise -1. */
int arena_reopen(int fd, GError **error);

/* With its counts cut down to the sizes of the tables. */
bool arena_read_header(int arena, struct arena_header *header, GError **error);
/* What cannot be read comes back as zeros. */
void arena_read(int arena, uint64_t offset, void *destination, size_t size);
/* A target that misses this only waits a little. */
void arena_write(int arena, uint64_t offset, const void *source, size_t size);
/* For g_free(). */
void *arena_read_table(int arena, uint64_t offset, size_t count, size_t size);
struct arena_module arena_read_module(int arena, uint32_t index);

/* The time stamp at which its first thread began to count, or 0. It is a little off while that one runs. */
uint64_t arena_read_start(int arena);

/* Whether any of the range is not in a hole. */
bool arena_has_data(int arena, uint64_t offset, uint64_t size);

uint32_t arena_read_changes(int arena);
/* Lets a process go on that waits because of these `changes`. */
void arena_acknowledge(int arena, uint32_t changes);
void arena_write_generation(int arena, uint32_t generation);
/* These zero a range, or all that was counted, and give its memory back. */
bool arena_clear(int arena, uint64_t offset, uint64_t size);
bool arena_clear_slots(int arena, GError **error);
