/* Fuzzes all that the collector and `inspect` read from an ELF file. */
#include "analysis/report/inspection.h"
#include "elf/debug_file.h"
#include "elf/dwarf.h"
#include "elf/lines.h"
#include "elf/symbols.h"
#include "harness.h"

#include <string.h>

static void read_symbols(int fd, size_t size)
{
    g_autoptr(Symbols) symbols = symbols_read(fd, fd);

    for (size_t offset = 0; offset < size; offset += 1 + size / 256) {
        const struct elf_symbol *symbol = symbols_find(symbols, offset);

        g_assert(!symbol || strlen(symbol->name) <= SYMBOLS_MAX_NAME);
    }
    /* With no root folder, the file's sections are read but nothing is opened. */
    g_assert(debug_file_open(fd, -1, "/program") < 0);
}

/* What the collector writes, a report must be able to read. */
static void read_lines(int fd, const struct notes *notes)
{
    struct function everywhere = {.code = {1, UINT64_MAX}};
    struct notes any_code = {.functions = &everywhere, .function_count = 1};
    g_autoptr(GBytes) bytes = lines_read(fd, -1, notes ? notes : &any_code);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
    g_autoptr(Lines) lines = lines_parse(bytes, strings, NULL);

    g_assert(lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = harness_file(data, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(Image) image = image_open(fd, "input", &error);
    g_autoptr(Inspection) inspection = image ? inspection_new(image, NULL, &error) : NULL;

    g_assert(!inspection != !error);
    image_has_notes(fd);
    read_symbols(fd, size);
    read_lines(fd, image ? image_notes(image, NULL) : NULL);
    if (inspection) {
        image_executable_range(image);
        harness_print(inspection_document(inspection), (unsigned)size);
    }
    return 0;
}
