/*
 * A static program has no thread pointer when it starts, and every gate needs one. So it is made to start in
 * the runtime, which sets one up and then goes on to the program's own entry point (layout/static_start.h).
 */
#pragma once

#include "elf/image.h"

/* Leaves the file as it is unless it is a static executable. */
bool static_start_install(const struct image *image, GError **error);
