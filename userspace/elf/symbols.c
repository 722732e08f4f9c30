#include "elf/symbols.h"

#include "base/cursor.h"
#include "base/number.h"
#include "elf/file.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define MAX_CODE_SEGMENTS 64
#define MAX_STUBS 65536

struct symbols {
    GArray *segments;  /* the executable GElf_Phdr */
    GArray *functions; /* of struct elf_symbol, in order and without overlap */
    char *names;       /* the string table that `functions` point into */
    size_t names_size;
    GHashTable *stubs; /* the names of stubs in the PLT, by address */
};

static void read_segments(struct symbols *symbols, Elf *elf)
{
    GElf_Phdr segment;

    for (int i = 0; symbols->segments->len < MAX_CODE_SEGMENTS && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            g_array_append_val(symbols->segments, segment);
    }
}

/*
 * Copies a string table, and cuts each name at its "@VERSION" and at the longest length allowed. Doing that
 * in one pass bounds the work, however many symbols share the same bytes.
 */
static char *copy_names(const Elf_Data *strings)
{
    char *names = g_memdup2(strings->d_buf, strings->d_size);

    for (size_t i = 0, length = 0; i < strings->d_size; i++) {
        if (length == SYMBOLS_MAX_NAME || names[i] == '@')
            names[i] = '\0';
        length = names[i] ? length + 1 : 0;
    }
    names[strings->d_size - 1] = '\0';
    return names;
}

/* Reads the functions of the symbol table with that name. False if it has none. */
static bool read_table(struct symbols *symbols, Elf *elf, const char *name)
{
    GElf_Shdr header = {0};
    Elf_Data *table = file_section_data(file_find_section(elf, name, &header), SYMBOLS_MAX_TABLE_BYTES);
    const Elf_Data *strings =
        table ? file_section_data(elf_getscn(elf, header.sh_link), SYMBOLS_MAX_TABLE_BYTES) : NULL;
    GElf_Sym entry;

    if (!strings)
        return false;
    g_free(symbols->names);
    symbols->names = copy_names(strings);
    symbols->names_size = strings->d_size;
    for (int i = 0; gelf_getsym(table, i, &entry); i++) {
        int type = GELF_ST_TYPE(entry.st_info);

        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || entry.st_shndx == SHN_UNDEF || !entry.st_size ||
            entry.st_name >= strings->d_size)
            continue;

        struct elf_symbol function = {symbols->names + entry.st_name, entry.st_value, entry.st_size};
        g_array_append_val(symbols->functions, function);
    }
    return symbols->functions->len != 0;
}

/* A symbol that is undefined, and yet has a value, gives the address of its stub. */
static void read_stubs(struct symbols *symbols, Elf *elf)
{
    GElf_Shdr header = {0};
    Elf_Data *table = file_section_data(file_find_section(elf, ".dynsym", &header), SYMBOLS_MAX_TABLE_BYTES);
    const Elf_Data *strings =
        table ? file_section_data(elf_getscn(elf, header.sh_link), SYMBOLS_MAX_TABLE_BYTES) : NULL;
    GElf_Sym entry;

    for (int i = 0; strings && g_hash_table_size(symbols->stubs) < MAX_STUBS && gelf_getsym(table, i, &entry);
         i++) {
        if (entry.st_shndx != SHN_UNDEF || !entry.st_value || entry.st_name >= strings->d_size)
            continue;
        int room = (int)MIN(strings->d_size - entry.st_name, SYMBOLS_MAX_NAME);
        g_hash_table_insert(symbols->stubs, GSIZE_TO_POINTER(entry.st_value),
                            g_strdup_printf("%.*s@plt", room, (const char *)strings->d_buf + entry.st_name));
    }
}

/* Among aliases, malloc comes before __libc_malloc, and __errno_location before __GI___errno_location. */
static int compare_functions(const void *left, const void *right)
{
    const struct elf_symbol *a = left, *b = right;

    if (a->address != b->address)
        return COMPARE(a->address, b->address);
    if ((a->name[0] == '_') != (b->name[0] == '_'))
        return COMPARE(a->name[0] == '_', b->name[0] == '_');
    return COMPARE(g_str_has_prefix(a->name, "__GI_"), g_str_has_prefix(b->name, "__GI_"));
}

/* Sorts the functions, and keeps only the first of any that overlap. */
static void drop_overlaps(GArray *functions)
{
    struct elf_symbol *all = (void *)functions->data;
    guint kept = 0;

    g_array_sort(functions, compare_functions);
    for (guint i = 0; i < functions->len; i++) {
        if (kept == 0 || all[i].address - all[kept - 1].address >= all[kept - 1].size)
            all[kept++] = all[i];
    }
    g_array_set_size(functions, kept);
}

static struct symbols *symbols_new(void)
{
    struct symbols *symbols = g_new0(struct symbols, 1);

    symbols->segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr));
    symbols->functions = g_array_new(FALSE, FALSE, sizeof(struct elf_symbol));
    symbols->stubs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return symbols;
}

struct symbols *symbols_read(int fd, int debug_fd)
{
    struct symbols *symbols = symbols_new();
    g_auto(ElfFile) file = file_begin(fd);
    g_auto(ElfFile) debug = file_begin(debug_fd);

    read_segments(symbols, file.elf);
    read_stubs(symbols, file.elf);
    if (read_table(symbols, file.elf, ".symtab") || read_table(symbols, debug.elf, ".symtab") ||
        read_table(symbols, file.elf, ".dynsym"))
        drop_overlaps(symbols->functions);
    return symbols;
}

static void encode_stub(void *address, void *name, void *bytes)
{
    bytes_append_uleb(bytes, GPOINTER_TO_SIZE(address));
    bytes_append_string(bytes, name);
}

void symbols_encode(const struct symbols *symbols, GByteArray *bytes)
{
    bytes_append_uleb(bytes, symbols->segments->len);
    g_byte_array_append(bytes, (const guint8 *)symbols->segments->data,
                        symbols->segments->len * sizeof(GElf_Phdr));
    bytes_append_uleb(bytes, g_hash_table_size(symbols->stubs));
    g_hash_table_foreach(symbols->stubs, encode_stub, bytes);
    bytes_append_uleb(bytes, symbols->names_size);
    g_byte_array_append(bytes, (const guint8 *)symbols->names, (guint)symbols->names_size);
    for (guint i = 0; i < symbols->functions->len; i++) {
        const struct elf_symbol *function = &g_array_index(symbols->functions, struct elf_symbol, i);
        uint64_t words[] = {(uint64_t)(function->name - symbols->names), function->address, function->size};

        g_byte_array_append(bytes, (const guint8 *)words, sizeof(words));
    }
}

struct symbols *symbols_decode(GBytes *bytes)
{
    struct symbols *symbols = symbols_new();
    struct cursor cursor = cursor_over_bytes(bytes);

    for (uint64_t left = cursor_uleb_max(&cursor, MAX_CODE_SEGMENTS); left; left--) {
        GElf_Phdr segment;

        cursor_copy(&cursor, &segment, sizeof(segment));
        g_array_append_val(symbols->segments, segment);
    }
    for (uint64_t left = cursor_uleb_max(&cursor, MAX_STUBS); left; left--) {
        void *address = GSIZE_TO_POINTER(cursor_uleb(&cursor));

        g_hash_table_insert(symbols->stubs, address, g_strdup(cursor_string(&cursor)));
    }
    symbols->names_size = cursor_count(&cursor);
    symbols->names = g_malloc0(symbols->names_size + 1);
    cursor_copy(&cursor, symbols->names, symbols->names_size);
    while (cursor_left(&cursor)) {
        uint64_t words[3];

        cursor_copy(&cursor, words, sizeof(words));
        struct elf_symbol function = {symbols->names + MIN(words[0], symbols->names_size), words[1],
                                      words[2]};
        g_array_append_val(symbols->functions, function);
    }
    return symbols;
}

void symbols_free(struct symbols *symbols)
{
    if (!symbols)
        return;
    g_array_unref(symbols->segments);
    g_array_unref(symbols->functions);
    g_free(symbols->names);
    g_hash_table_unref(symbols->stubs);
    g_free(symbols);
}

static int compare_address_to_function(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct elf_symbol *function = element;

    return address < function->address ? -1 : address - function->address >= function->size;
}

static bool find_address(const struct symbols *symbols, uint64_t file_offset, uint64_t *address)
{
    for (guint i = 0; i < symbols->segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(symbols->segments, GElf_Phdr, i);

        *address = segment->p_vaddr + (file_offset - segment->p_offset);
        if (file_offset - segment->p_offset < segment->p_filesz)
            return true;
    }
    return false;
}

uint64_t symbols_address(const struct symbols *symbols, uint64_t file_offset)
{
    uint64_t address = 0;

    return find_address(symbols, file_offset, &address) ? address : file_offset;
}

const char *symbols_find_stub(const struct symbols *symbols, uint64_t address)
{
    return g_hash_table_lookup(symbols->stubs, GSIZE_TO_POINTER(address));
}

const struct elf_symbol *symbols_find(const struct symbols *symbols, uint64_t file_offset)
{
    uint64_t address = 0;

    if (!symbols->functions->len || !find_address(symbols, file_offset, &address))
        return NULL;
    return bsearch(&address, symbols->functions->data, symbols->functions->len, sizeof(struct elf_symbol),
                   compare_address_to_function);
}
