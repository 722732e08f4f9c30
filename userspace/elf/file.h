/*
 * Opens a file that is not trusted with libelf, for those who need its sections.
 *
 * libelf allocates as much as a header claims, and a mapped file that is truncated raises SIGBUS. So sizes
 * are checked here first, and the file is read and never mapped.
 */
#pragma once

#include <gelf.h>
#include <glib.h>

typedef struct elf_file {
    Elf *elf; /* NULL unless it is a 64-bit ELF file with tables of a sane size */
    int fd;   /* libelf's own descriptor of the file */
} ElfFile;

/* `fd` may be -1. The functions below take a NULL Elf or Elf_Scn, and then find nothing. */
struct elf_file file_begin(int fd);
void file_end(struct elf_file *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ElfFile, file_end)

/* Fills in the header. Returns "" for a section without a name. */
const char *file_section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header);
/* The first section of that name, or NULL. */
Elf_Scn *file_find_section(Elf *elf, const char *name, GElf_Shdr *header);
/* NULL if the section is empty, compressed, unreadable or above the limit. */
Elf_Data *file_section_data(Elf_Scn *section, size_t max_bytes);
