#include "elf/file.h"

#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#define MAX_SECTION_NAME_BYTES (16U << 20)

/* With extended numbering, which linked files do not need, a sparse file could claim billions of entries. */
static bool has_small_tables(int fd)
{
    Elf64_Ehdr header;

    return pread(fd, &header, sizeof header, 0) == sizeof header && header.e_ident[EI_CLASS] == ELFCLASS64 &&
           (header.e_shnum != 0 || header.e_shoff == 0) && header.e_phnum != PN_XNUM;
}

Elf *file_begin(int fd)
{
    elf_version(EV_CURRENT);
    g_autoptr(Elf) elf = has_small_tables(fd) ? elf_begin(fd, ELF_C_READ, NULL) : NULL;
    size_t names = 0;

    if (elf_kind(elf) != ELF_K_ELF || elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    if (names == SHN_UNDEF)
        return g_steal_pointer(&elf);

    /* libelf would search back through an unterminated table for each name. */
    const Elf_Data *data = file_section_data(elf_getscn(elf, names), MAX_SECTION_NAME_BYTES);
    return data && ((const char *)data->d_buf)[data->d_size - 1] == '\0' ? g_steal_pointer(&elf) : NULL;
}

const char *file_section_name(Elf *elf, Elf_Scn *section, GElf_Shdr *header)
{
    size_t names = 0;
    const char *name = NULL;

    if (gelf_getshdr(section, header) && elf_getshdrstrndx(elf, &names) == 0 && names != SHN_UNDEF)
        name = elf_strptr(elf, names, header->sh_name);
    return name ? name : "";
}

Elf_Scn *file_find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
    Elf_Scn *section = NULL;

    while ((section = elf_nextscn(elf, section)) &&
           strcmp(file_section_name(elf, section, header), name) != 0)
        continue;
    return section;
}

Elf_Data *file_section_data(Elf_Scn *section, size_t max_bytes)
{
    GElf_Shdr header;

    if (!gelf_getshdr(section, &header) || header.sh_size > max_bytes || header.sh_flags & SHF_COMPRESSED)
        return NULL;

    Elf_Data *data = elf_getdata(section, NULL);
    return data && data->d_buf && data->d_size ? data : NULL;
}
