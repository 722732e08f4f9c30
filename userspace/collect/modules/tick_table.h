#pragma once

#include "elf/image.h"
#include "maps.h"

/*
 * For a worker: the sorted struct tick_range that cover the file's executable range, for the tick program to
 * search. Empty if it has too much code.
 */
GArray *tick_table_build(const struct image *image, const struct notes *notes);
/* Takes the rest of the cursor as such ranges, which are not trusted. */
GArray *tick_table_decode(struct cursor *cursor);
/* What the tick program would have found at this distance from the start of that range. */
struct tick_range tick_table_find(const GArray *ranges, uint32_t offset);
