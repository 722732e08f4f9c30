/* Units are walked one by one, since clang writes no .debug_aranges for a look-up by address. */
#include "base/cursor.h"
#include "elf/file.h"
#include "elf/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <string.h>

struct span {
    struct address_range range;
    uint32_t file;
    uint32_t line;
};

struct harvest {
    const struct notes *notes;
    GArray *spans;
    GHashTable *file_numbers; /* name to number + 1 */
    GByteArray *file_names;
};

static uint32_t number_file(struct harvest *harvest, const char *name)
{
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(harvest->file_numbers, name));

    if (number == 0) {
        number = g_hash_table_size(harvest->file_numbers) + 1;
        g_hash_table_insert(harvest->file_numbers, g_strdup(name), GUINT_TO_POINTER(number));
        bytes_append_string(harvest->file_names, name);
    }
    return number - 1;
}

static void harvest_row(struct harvest *harvest, Dwarf_Line *row, Dwarf_Line *next)
{
    struct span span = {0};
    bool ends_sequence = true;
    int line = 0;

    dwarf_lineendsequence(row, &ends_sequence);
    dwarf_lineaddr(row, &span.range.start);
    dwarf_lineaddr(next, &span.range.end);
    dwarf_lineno(row, &line);
    if (ends_sequence || span.range.start >= span.range.end)
        return;

    const struct function *function = notes_find_function(harvest->notes, span.range.start);
    const char *file = dwarf_linesrc(row, NULL, NULL);
    if (!function || !file)
        return;
    span.range.end = MIN(span.range.end, function->code.end);
    span.file = number_file(harvest, file);
    span.line = (uint32_t)line;
    g_array_append_val(harvest->spans, span);
}

static void harvest_units(struct harvest *harvest, Dwarf *dwarf)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;

    while (dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
        Dwarf_Lines *rows = NULL;
        size_t count = 0;

        if (!die.addr || dwarf_getsrclines(&die, &rows, &count) != 0 || !g_hash_table_add(seen, rows))
            continue;
        for (size_t i = 0; i + 1 < count; i++)
            harvest_row(harvest, dwarf_onesrcline(rows, i), dwarf_onesrcline(rows, i + 1));
    }
}

static int compare_spans(const void *left, const void *right)
{
    const struct span *a = left, *b = right;

    return (a->range.start > b->range.start) - (a->range.start < b->range.start);
}

/* Units that each had a copy of an inline function may all describe the one that was kept. */
static void merge_spans(GArray *spans)
{
    guint kept = 0;

    g_array_sort(spans, compare_spans);
    for (guint i = 0; i < spans->len; i++) {
        struct span span = g_array_index(spans, struct span, i);
        struct span *last = kept ? &g_array_index(spans, struct span, kept - 1) : NULL;

        if (last && span.range.start < last->range.end)
            continue;
        if (last && span.range.start == last->range.end && span.file == last->file && span.line == last->line)
            last->range.end = span.range.end;
        else
            g_array_index(spans, struct span, kept++) = span;
    }
    g_array_set_size(spans, kept);
}

static void encode(const struct harvest *harvest, GByteArray *bytes)
{
    uint64_t address = 0;

    bytes_append_uleb(bytes, g_hash_table_size(harvest->file_numbers));
    g_byte_array_append(bytes, harvest->file_names->data, harvest->file_names->len);
    bytes_append_uleb(bytes, harvest->spans->len);
    for (guint i = 0; i < harvest->spans->len; i++) {
        const struct span *span = &g_array_index(harvest->spans, struct span, i);

        bytes_append_uleb(bytes, span->range.start - address);
        bytes_append_uleb(bytes, span->range.end - span->range.start);
        bytes_append_uleb(bytes, span->file);
        bytes_append_uleb(bytes, span->line);
        address = span->range.end;
    }
}

/* libdw reads, and expands, every debug section at once. */
static bool is_within_limit(Elf *elf)
{
    uint64_t left = LINES_MAX_DWARF_BYTES;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header = {0};
        GElf_Chdr compression;
        const char *name = file_section_name(elf, section, &header);

        if (!strstr(name, "debug"))
            continue;
        /* The obsolete .zdebug sections do not give their full size in a header. */
        if (header.sh_size > left || g_str_has_prefix(name, ".zdebug"))
            return false;

        uint64_t size = gelf_getchdr(section, &compression) ? compression.ch_size : header.sh_size;
        if (size > left)
            return false;
        left -= size;
    }
    return true;
}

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
 * Changes libelf's copy of the sections before libdw parses them. A function that the linker discarded keeps
 * its lines, from address 0 or -1 up, and libdw would sort them in among those of real code without saying
 * which is which. It would also read past the end of a string section whose last string does not end.
 */
static void mend_sections(Elf *elf)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name = file_section_name(elf, section, &header);
        bool is_lines = g_str_equal(name, ".debug_line");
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

static void read_dwarf(Dwarf *dwarf, const struct notes *notes, GByteArray *bytes)
{
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    g_autoptr(GHashTable) file_numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GByteArray) file_names = g_byte_array_new();
    struct harvest harvest = {notes, spans, file_numbers, file_names};

    /* Or libdw would open whatever path the file's .gnu_debugaltlink gives. */
    dwarf_setalt(dwarf, dwarf);
    mend_sections(dwarf_getelf(dwarf));
    harvest_units(&harvest, dwarf);
    merge_spans(spans);
    if (spans->len)
        encode(&harvest, bytes);
}

GBytes *lines_read(int fd, const struct notes *notes)
{
    GByteArray *bytes = g_byte_array_new();

    g_auto(ElfFile) file = file_begin(fd);
    Dwarf *dwarf =
        file.elf && is_within_limit(file.elf) ? dwarf_begin_elf(file.elf, DWARF_C_READ, NULL) : NULL;
    if (dwarf)
        read_dwarf(dwarf, notes, bytes);
    dwarf_end(dwarf);
    return g_byte_array_free_to_bytes(bytes);
}
