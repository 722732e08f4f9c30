/*
 * ifunc resolvers run while a module is relocated, before the runtime can start to count. So the counts of
 * the functions that they call fall short, and a report must know which those are. Only the link shows it.
 */
#pragma once

#include "elf/image.h"

/* The set of each struct function that a resolver leads to by direct calls and jumps. */
GHashTable *early_calls_find(const struct image *image, const struct notes *notes);
