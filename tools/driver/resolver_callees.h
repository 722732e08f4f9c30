/*
 * ifunc resolvers run while a module is being relocated, before the runtime can start to count. So the counts
 * of the functions that they call may fall short, and a report must say which those are. They may be in any
 * source file, so only the linked file shows them.
 */
#pragma once

#include "elf/image.h"

/* Sets NOTE_FUNCTION_EARLY in the note of each function that a resolver reaches by direct calls and jumps. */
bool resolver_callees_flag(const struct image *image, const struct notes *notes, GError **error);
