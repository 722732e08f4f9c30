#include "static_start.h"

#include "base/error.h"
#include "layout/static_start.h"

#include <errno.h>
#include <gelf.h>
#include <unistd.h>

static bool has_loader(Elf *elf)
{
    GElf_Phdr segment;

    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_INTERP)
            return true;
    }
    return false;
}

static bool find_start_section(Elf *elf, GElf_Shdr *found)
{
    size_t names = 0;

    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = elf_nextscn(elf, NULL); section; section = elf_nextscn(elf, section)) {
        if (gelf_getshdr(section, found) &&
            g_strcmp0(elf_strptr(elf, names, found->sh_name), STATIC_START_SECTION) == 0)
            return true;
    }
    return false;
}

bool static_start_install(const struct image *image, GError **error)
{
    int file = image_fd(image);
    GElf_Ehdr header;
    GElf_Shdr start;

    /* An image knows only segments, and this needs a section. */
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(file, ELF_C_READ, NULL);
    bool is_needed = gelf_getehdr(elf, &header) && !has_loader(elf) && find_start_section(elf, &start) &&
                     header.e_entry != start.sh_addr;

    elf_end(elf);
    if (!is_needed)
        return true;
    /* The section ends with the distance from its end to the program's own entry point. */
    int32_t distance = (int32_t)(header.e_entry - start.sh_addr - start.sh_size);

    if (pwrite(file, &distance, sizeof distance,
               (off_t)(start.sh_offset + start.sh_size - sizeof distance)) != sizeof distance ||
        pwrite(file, &start.sh_addr, sizeof start.sh_addr, offsetof(GElf_Ehdr, e_entry)) !=
            sizeof start.sh_addr)
        return fail_errno(error, errno, "cannot write to %s", image_label(image));
    return true;
}
