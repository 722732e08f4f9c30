/*
 * Gives a file the shortest name that is unambiguous within a recording: "util.h", or "net/util.h" if the
 * recording also has a "disk/util.h".
 */
#pragma once

#include "recording/reader.h"

/* A part of a path is what lies between slashes. No more than this many parts are compared. */
#define PATH_MAX_PARTS 32

/* Returns the last `count` parts of a path, or the whole path if it has no more than that. */
const char *path_tail(const char *path, unsigned count);
/*
 * `path` is looked up by its address, so it must be one of the recording's own strings: the path of a source
 * file, of a module, or of a file that ticks or branch targets fell in. Any other string is returned whole.
 */
const char *brief_path(const struct recording *recording, const char *path);
/* Returns a new set of the paths of the recording's source files. They are the recording's own strings. */
GHashTable *source_files(const struct recording *recording);
