/* Decodes a module's code to make the tables of a twin_map. This is for a worker. */
#pragma once

#include "elf/image.h"

/* Appends what twin_map_decode() takes. Without targets it decodes only the sites, which is far quicker. */
void twin_search(const struct image *image, const struct notes *notes, bool with_targets, GByteArray *output);
