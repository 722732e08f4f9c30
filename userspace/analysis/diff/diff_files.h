/*
 * Pairs the source files of two recordings. Builds are made in different folders, so two paths stand for one
 * file if they end in the same name, and no other path has more of its end in common with either.
 */
#pragma once

#include "recording/reader.h"

/* From each path of either recording, as a pointer, to a name in `strings` that it shares only with its like.
 */
GHashTable *diff_name_files(const struct recording *old, const struct recording *new, GStringChunk *strings);
