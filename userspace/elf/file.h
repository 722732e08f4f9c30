/* libelf for files that are not trusted. They are read and never mapped. */
#pragma once

#include <gelf.h>
#include <glib.h>

typedef struct elf_file {
    Elf *elf; /* NULL unless it is a 64-bit ELF file whose tables of sections and segments are of a sane size
               */
    int fd;
} ElfFile;

struct elf_file file_begin(int fd);
void file_end(struct elf_file *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ElfFile, file_end)

/* Fills in the header. Returns "" for a section without a name. */
const char *file_section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header);
/* The first section of that name, or NULL. */
Elf_Scn *file_find_section(Elf *elf, const char *name, GElf_Shdr *header);
/* NULL if the section is empty, compressed, unreadable or above the limit. */
Elf_Data *file_section_data(Elf_Scn *section, size_t max_bytes);
