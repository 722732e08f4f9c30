/*
 * Tells the instruction clock how many instructions inline assembly and thread-local accesses came to, which
 * the compiler cannot know: see NOTE_SITE_CHARGE.
 */
#pragma once

#include "elf/image.h"

/* Must be done only once to a file. Sets `has_whole_charges` in the module note. */
bool clock_charges_complete(const struct image *image, const struct notes *notes, GError **error);
