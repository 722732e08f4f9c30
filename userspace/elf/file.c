#include "elf/file.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SECTION_NAME_BYTES (16U << 20)

/*
 * Refuses extended numbering. Linked files do not need it, and a sparse file could claim billions of entries.
 */
static bool has_small_tables(const Elf64_Ehdr *header)
{
    return header->e_ident[EI_CLASS] == ELFCLASS64 && (header->e_shnum != 0 || header->e_shoff == 0) &&
           header->e_phnum != PN_XNUM;
}

/*
 * The file's owner could change the header between our check and libelf's own read. So libelf begins with a
 * stand-in that holds the checked header, and only then does its descriptor come to mean the file.
 */
static Elf *begin_with_checked_header(int fd, int stand_in)
{
    Elf64_Ehdr header;
    struct stat status;
    struct rlimit limit;

    if (pread(fd, &header, sizeof header, 0) != sizeof header || !has_small_tables(&header) ||
        fstat(fd, &status) != 0)
        return NULL;
    /* Under `ulimit -f` there can be no stand-in of that size. */
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)status.st_size > limit.rlim_cur)
        return elf_begin(fd, ELF_C_READ, NULL);
    if (write(stand_in, &header, sizeof header) != sizeof header || ftruncate(stand_in, status.st_size) != 0)
        return NULL;
    Elf *elf = elf_begin(stand_in, ELF_C_READ, NULL);
    if (dup3(fd, stand_in, O_CLOEXEC) >= 0)
        return elf;
    elf_end(elf);
    return NULL;
}

static bool has_sound_names(Elf *elf)
{
    size_t names = 0;

    if (elf_kind(elf) != ELF_K_ELF || elf_getshdrstrndx(elf, &names) != 0)
        return false;
    if (names == SHN_UNDEF)
        return true;

    /* libelf would search back through an unterminated table for each name. */
    const Elf_Data *data = file_section_data(elf_getscn(elf, names), MAX_SECTION_NAME_BYTES);
    return data && ((const char *)data->d_buf)[data->d_size - 1] == '\0';
}

struct elf_file file_begin(int fd)
{
    struct elf_file file = {.fd = memfd_create("header", MFD_CLOEXEC)};

    elf_version(EV_CURRENT);
    file.elf = begin_with_checked_header(fd, file.fd);
    if (!has_sound_names(file.elf))
        file_end(&file);
    return file;
}

void file_end(struct elf_file *file)
{
    elf_end(file->elf);
    if (file->fd >= 0)
        close(file->fd);
    *file = (struct elf_file){.fd = -1};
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
