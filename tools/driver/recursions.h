/*
 * Twins that call each other directly pass no gate. The pass puts a check in every recursion within one
 * source file, but only the link shows those that span several. There the calls must keep going through the
 * gates, or a thread could not stop counting until the recursion ended.
 */
#pragma once

#include "elf/image.h"

/* The set of struct function that may be part of a recursion without a check. NULL with an error. */
GHashTable *recursions_find(const struct image *image, const struct notes *notes, GError **error);
