/*
 * Puts notes back at the addresses that they were linked for. Private to this folder.
 *
 * Notes hold addresses as distances from themselves, but tools such as patchelf move each note section on its
 * own, and give it a segment of its own. So each of our two sections has a note that points to the module's
 * anchor, which is code and stays put. How far that pointer is off is how far the section has moved.
 *
 * These functions take a file's segments (see elf/note_walk.h) and the anchor's true address. They give
 * segments with only the notes that dbmbpf needs, which are the same bytes wherever a tool has moved the
 * notes.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Only the module note. With 0 for `anchor` it is left where it lies. */
GBytes *notes_extract_module(GBytes *segments, uint64_t anchor);
/* The module note and the function notes. */
GByteArray *notes_restore(GBytes *segments, uint64_t anchor, GError **error);
/* Adds the GNU build ID's note, if there is one. */
void notes_append_build_id(GByteArray *restored, GBytes *segments);
