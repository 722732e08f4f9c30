/* The tables at the start of an arena, which its process may be changing, or have overwritten. */
#pragma once

#include "layout/arena.h"
#include "recording/writer.h"

/*
 * Gives a table, for g_free(), in which every slot with an owner is a set whose thread and parent are sound.
 * False if any had to be left out.
 */
bool tables_read_sets(int arena, const struct arena_header *header, struct arena_set **sets);

/* Copies the names of regions named at run time, and returns how many there were. */
uint32_t tables_put_names(int arena, struct recording_writer *writer);
