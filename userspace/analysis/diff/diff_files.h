/*
 * Pairs the source files of two recordings. Builds are made in different folders, so whole paths cannot be
 * compared. Two paths stand for the same file if they end in the same name, and no other path has more of its
 * end in common with either.
 */
#pragma once

#include "recording/reader.h"

/*
 * Returns a new table that gives each source path of either recording a name, which is kept in `strings`.
 * Paths get the same name if they are paired. The table is keyed by the addresses of the recordings' own
 * strings.
 */
GHashTable *diff_name_files(const struct recording *old, const struct recording *new, GStringChunk *strings);
