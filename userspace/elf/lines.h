/*
 * The source lines of a module's dormant code, in the compact form that a recording holds. elf/dwarf.h makes
 * it.
 *
 * That form is a count of files and their names, and then a count of spans. A span is a range of addresses
 * with one source line: its gap from the span before, its size, its file's index and its line. Numbers are
 * ULEB128s. No bytes at all means no lines.
 */
#pragma once

#include "base/error.h"

#include <stdint.h>

typedef struct lines Lines;

struct source_line {
    /* NULL if unknown. Equal names are one pointer, in all lines parsed with the same `strings`. */
    const char *file;
    uint32_t line;
};

/* The names of files go into `strings`, which must outlast the lines. */
struct lines *lines_parse(GBytes *bytes, GStringChunk *strings, GError **error);
void lines_free(struct lines *lines);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Lines, lines_free)

/* Adds the name of each file to a set of pointers. */
void lines_list_files(const struct lines *lines, GHashTable *files);
/* All zeros if the address has no line. */
struct source_line lines_find(const struct lines *lines, uint64_t address);
