#pragma once

#include "elf/image.h"

/* The sorted struct trace_range that cover the image's executable range, for the tick program to search. */
GArray *tick_table_build(struct image *image, GError **error);
