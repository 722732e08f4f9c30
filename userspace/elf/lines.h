/*
 * The source lines of a module's dormant code. They are read from DWARF into a compact form, which is
 * what a recording holds: a count of files and their names, then a count of spans, each with its gap from
 * the span before, size, file and line.
 */
#pragma once

#include "elf/notes.h"

#define LINES_MAX_DWARF_BYTES (4ULL << 30)

typedef struct lines Lines;

struct source_line {
    const char
        *file; /* NULL if unknown; equal names are one pointer, in all lines that share their strings */
    uint32_t line;
};

/*
 * From the ELF file at `fd`, the one that it shares with others after dwz (see elf/debug_file.h; may be -1),
 * and no other. Empty if it has no usable DWARF, or more than the limit.
 */
GBytes *lines_read(int fd, int shared_fd, const struct notes *notes);

/* The names of files go into `strings`, which must outlast the lines. */
struct lines *lines_parse(GBytes *bytes, GStringChunk *strings, GError **error);
void lines_free(struct lines *lines);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lines, lines_free)

/* Adds the name of each file to a set of pointers. */
void lines_list_files(const struct lines *lines, GHashTable *files);
struct source_line lines_find(const struct lines *lines, uint64_t address);
