/*
 * Finds the recursions that have no check in them.
 *
 * Twins that call each other directly pass no gate. The pass puts a check in every recursion within one
 * source file, but only the link shows those that span several. Their calls must keep going through the
 * gates, or a thread could not stop counting until the recursion ended.
 */
#pragma once

#include "elf/image.h"

/*
 * Returns the set of struct function that may be in such a recursion; it may hold some that only lie between
 * two. NULL with an error.
 */
GHashTable *recursions_find(const struct image *image, const struct notes *notes, GError **error);
