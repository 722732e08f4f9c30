/*
 * A module's tick table says what kind of code is at each address: a block of a twin or of a dormant body,
 * dbmbpf's own code, or other code. The BPF program searches it at each tick. It is a sorted array of struct
 * tick_range (bpf/maps.h) that covers the module's executable range without gaps.
 */
#pragma once

#include "elf/image.h"
#include "maps.h"

/* Builds the table, in a worker. It is empty if the module has too much code for one. */
GArray *tick_table_build(const struct image *image, const struct notes *notes);
/*
 * Reads the rest of the cursor as a table that a worker has sent, and fails the cursor if that is not safe to
 * use.
 */
GArray *tick_table_decode(struct cursor *cursor);
/* Searches the table as the BPF program does. `offset` is from the start of the executable range. */
struct tick_range tick_table_find(const GArray *ranges, uint32_t offset);
