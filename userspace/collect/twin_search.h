/* Decodes a module's code to make the tables of a twin_map. This is for a worker. */
#pragma once

#include "elf/image.h"

/* Appends what twin_map_decode() takes. */
void twin_search(const struct image *image, const struct notes *notes, GByteArray *output);
