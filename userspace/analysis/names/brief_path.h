/* Names a file as briefly as stays unambiguous: "util.h", or "net/util.h" if there is also a "disk/util.h".
 */
#pragma once

#include "recording/reader.h"

/* Paths that agree in more parts than this are not taken apart any further. */
#define PATH_MAX_PARTS 32

/* The last `count` parts of a path, or all of it if it has no more. */
const char *path_tail(const char *path, unsigned count);
/* Among the source files and modules of a recording. What is not one of its own strings stays whole. */
const char *brief_path(const struct recording *recording, const char *path);
/* The names of its source files, as a set of its own strings. */
GHashTable *source_files(const struct recording *recording);
