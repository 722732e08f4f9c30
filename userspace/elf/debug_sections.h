/* Makes the debug sections of a file that is not trusted fit for libdw. Private to this folder. */
#pragma once

#include "elf/file.h"

#include <elfutils/libdw.h>

typedef struct debug_sections {
    struct elf_file file;
    Dwarf *dwarf;       /* NULL if the file has no usable DWARF, or too much */
    GPtrArray *buffers; /* the expanded contents of sections that libelf could not expand itself */
} DebugSections;

struct debug_sections debug_sections_open(int fd);
void debug_sections_close(struct debug_sections *sections);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(DebugSections, debug_sections_close)
