/*
 * Reads and checks an arena's tables of sets and of names, which its process may be changing or have
 * overwritten.
 */
#pragma once

#include "layout/arena.h"
#include "recording/writer.h"

/*
 * Gives the table of sets, for g_free(). Any entry whose thread, parent or depth is impossible has its
 * `owner` set to 0, as in an unused slot, so the others can be followed without checks. Returns false if
 * there was such an entry.
 */
bool arena_tables_read_sets(int arena, const struct arena_header *header, struct arena_set **sets);

/*
 * Copies to the recording the names of the regions that were named at run time. Returns how many there were.
 */
uint32_t arena_tables_put_names(int arena, struct recording_writer *writer);
