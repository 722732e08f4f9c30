/*
 * Reads a linked ELF file by its program headers, as the loader does, and so needs no sections. The file is
 * not trusted. Errors do not name it. Private to this folder.
 */
#pragma once

#include "base/error.h"

#include <elf.h>

#define SEGMENTS_MAX_COUNT 1024

struct segments {
    int fd;
    uint64_t file_size;
    Elf64_Phdr *headers; /* for g_free(), also after a failure */
    size_t count;
};

/* Fills in all but `fd`. Fails unless the file is an executable or a shared library for this machine. */
bool segments_read_headers(struct segments *segments, GError **error);
/* Reads all `size` bytes at an offset in the file, or fails. */
bool segments_read_at(const struct segments *segments, uint64_t offset, void *buffer, size_t size,
                      GError **error);
/* False if no byte of the file is loaded at `address`. */
bool segments_file_offset(const struct segments *segments, uint64_t address, uint64_t *offset);

/* The PT_NOTE segments, in the form of elf/note_walk.h. With `only_starts`, just a page of each. */
GBytes *segments_read_notes(const struct segments *segments, bool only_starts, GError **error);

/*
 * Adds the executable segments to a hash, or else the other loaded ones. It leaves out the ELF header, which
 * stripping changes.
 */
bool segments_hash(const struct segments *segments, bool of_code, uint64_t *hash, GError **error);
