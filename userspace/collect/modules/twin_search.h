/*
 * Decodes a module's code to make the tables of twin_map.h. The code is not trusted, so this runs in a
 * worker.
 */
#pragma once

#include "elf/image.h"

/*
 * Appends what twin_map_decode() takes. Without `with_targets` it decodes only the sites, which is far
 * quicker and enough to patch them, and leaves TWIN_MAP_RETURNS and TWIN_MAP_JUMPS empty.
 */
void twin_search(const struct image *image, const struct notes *notes, bool with_targets, GByteArray *output);
