#include "elf/debug_sections.h"

#include <dwarf.h>
#include <libdeflate.h>
#include <string.h>
#include <zstd.h>

#define MAX_DWARF_BYTES (4ULL << 30)

#ifndef ELFCOMPRESS_ZSTD
#define ELFCOMPRESS_ZSTD 2
#endif

/* The older form of compression: "ZLIB", and then the full size with its highest byte first. */
static uint64_t zdebug_size(Elf_Scn *section)
{
    const Elf_Data *data = elf_rawdata(section, NULL);
    uint64_t size = 0;

    if (data && data->d_buf && data->d_size >= strlen("ZLIB") + sizeof size)
        memcpy(&size, (const char *)data->d_buf + strlen("ZLIB"), sizeof size);
    return GUINT64_FROM_BE(size);
}

/* libdw reads and expands every debug section at once, so the limit is on the sum of their full sizes. */
static bool is_within_limit(Elf *elf)
{
    uint64_t left = MAX_DWARF_BYTES;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header = {0};
        GElf_Chdr compression;
        const char *name = file_section_name(elf, section, &header);
        bool is_zdebug = g_str_has_prefix(name, ".zdebug");

        if (!strstr(name, "debug"))
            continue;
        /* A section in both forms would be expanded twice. */
        if (header.sh_size > left || (is_zdebug && header.sh_flags & SHF_COMPRESSED))
            return false;

        uint64_t size = gelf_getchdr(section, &compression) ? compression.ch_size : header.sh_size;
        size = is_zdebug ? MAX(size, zdebug_size(section)) : size;
        if (size > left)
            return false;
        left -= size;
    }
    return true;
}

static bool decompress(uint32_t type, const void *bytes, size_t size, void *buffer, size_t full_size)
{
    if (type == ELFCOMPRESS_ZSTD)
        return ZSTD_decompress(buffer, full_size, bytes, size) == full_size;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_whole =
        inflater && type == ELFCOMPRESS_ZLIB &&
        libdeflate_zlib_decompress(inflater, bytes, size, buffer, full_size, NULL) == LIBDEFLATE_SUCCESS;

    libdeflate_free_decompressor(inflater);
    return is_whole;
}

/*
 * libelf before 0.189 knows only zlib, and takes three times as long for that. Afterwards the section looks
 * as if it had never been compressed.
 */
static void expand(Elf_Scn *section, GElf_Shdr *header, GPtrArray *buffers)
{
    GElf_Chdr compression;

    if (!gelf_getchdr(section, &compression))
        return;

    Elf_Data *data = elf_getdata(section, NULL);
    g_autofree void *buffer = g_try_malloc(compression.ch_size);
    if (!buffer || !decompress(compression.ch_type, (const char *)data->d_buf + sizeof compression,
                               data->d_size - sizeof compression, buffer, compression.ch_size))
        return;
    data->d_buf = buffer;
    data->d_size = header->sh_size = compression.ch_size;
    data->d_type = ELF_T_BYTE;
    header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    gelf_update_shdr(section, header);
    g_ptr_array_add(buffers, g_steal_pointer(&buffer));
}

static void expand_sections(Elf *elf, GPtrArray *buffers)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header = {0};
        const char *name = file_section_name(elf, section, &header);

        /* Lines need neither variables nor macros, and libdw passes over a section of this type. */
        if (g_str_has_prefix(name, ".debug_loc") || g_str_has_prefix(name, ".debug_mac")) {
            header.sh_type = SHT_NOBITS;
            gelf_update_shdr(section, &header);
        } else if (g_str_has_prefix(name, ".debug") && header.sh_flags & SHF_COMPRESSED) {
            expand(section, &header, buffers);
        }
    }
}

/* Makes every sequence of lines that starts at address `from` start far above any code instead. */
static void move_sequences(Elf_Data *program, uint64_t from)
{
    const uint64_t to = 1ULL << 62;
    uint8_t set_address[3 + sizeof from] = {0, 1 + sizeof from, DW_LNE_set_address};
    uint8_t *next = program->d_buf, *end = next + program->d_size;

    memcpy(set_address + 3, &from, sizeof from);
    for (; (next = memmem(next, (size_t)(end - next), set_address, sizeof set_address));
         next += sizeof set_address)
        memcpy(next + 3, &to, sizeof to);
}

/*
 * Changes libelf's copy of the sections before libdw parses them, for two reasons. A function that the linker
 * discarded keeps its lines, from address 0 or -1 up, and libdw would sort them in among those of real code.
 * And libdw would read past the end of a string section whose last string has no NUL.
 */
static void mend_sections(Elf *elf)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name = file_section_name(elf, section, &header);
        bool is_lines = g_str_equal(name, ".debug_line") || g_str_equal(name, ".zdebug_line");
        bool is_strings =
            strstr(name, "debug") && (g_str_has_suffix(name, "_str") || g_str_has_suffix(name, "_str.dwo"));
        Elf_Data *data = is_lines || is_strings ? elf_getdata(section, NULL) : NULL;

        if (!data || !data->d_buf || data->d_size == 0)
            continue;
        if (is_strings) {
            ((char *)data->d_buf)[data->d_size - 1] = '\0';
        } else {
            move_sequences(data, 0);
            move_sequences(data, UINT64_MAX);
        }
    }
}

struct debug_sections debug_sections_open(int fd)
{
    struct debug_sections sections = {.file = file_begin(fd),
                                      .buffers = g_ptr_array_new_with_free_func(g_free)};
    Elf *elf = sections.file.elf;

    if (!elf || !is_within_limit(elf))
        return sections;
    expand_sections(elf, sections.buffers);
    sections.dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (sections.dwarf) {
        /* Without an alternate file, libdw would open whatever path .gnu_debugaltlink gives. */
        dwarf_setalt(sections.dwarf, sections.dwarf);
        mend_sections(elf);
    }
    return sections;
}

void debug_sections_close(struct debug_sections *sections)
{
    dwarf_end(sections->dwarf);
    file_end(&sections->file);
    g_ptr_array_unref(sections->buffers);
}
