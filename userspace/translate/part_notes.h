/*
 * Describes a part of a translated module (parts.h) in the notes that the pass would have written, so that
 * all which reads a recording treats both kinds of module alike.
 */
#pragma once

#include "elf/code_segment.h"

/*
 * Returns the notes, as elf/note_walk.h passes them around, and sets `code` as image_read_code() would.
 * `name` is the file's, for functions without a symbol. `debug_fd` may be -1.
 */
GBytes *part_notes_write(GBytes *part, const struct code_segment *segment, const char *name, int debug_fd,
                         GBytes **code, GError **error);
