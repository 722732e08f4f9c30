/*
 * Decides which source line each instruction is charged to. The line table gives the innermost inlined code,
 * which is often not the user's: with _FORTIFY_SOURCE every memcpy is on one line of a glibc header, and code
 * that the optimizer merged is on line 0. Such code goes to the nearest caller in its inline chain that is.
 *
 * Units are walked one by one, since clang writes no .debug_aranges for a look-up by address.
 */
#include "base/cursor.h"
#include "elf/debug_sections.h"
#include "elf/inlining.h"
#include "elf/lines.h"

#include <dwarf.h>
#include <string.h>

struct span {
    struct address_range range;
    uint32_t file;
    uint32_t line;
};

struct source_file {
    char *path;
    uint32_t number; /* from 1 up, once a span has it */
    bool is_system;
};

struct position {
    struct source_file *file; /* NULL if there is none */
    uint32_t line;
};

struct harvest {
    const struct notes *notes;
    GArray *spans;
    GHashTable *files; /* struct source_file, by path */
    GByteArray *file_names;
    uint32_t file_count;
    /* About the unit in hand: */
    const char *folder;     /* where it was compiled, or NULL */
    GHashTable *unit_files; /* by libdw's pointer to the name */
    struct inlining *inlining;
    const struct function *function;
    struct position opening; /* the function's first line */
};

static void free_file(void *file)
{
    g_free(((struct source_file *)file)->path);
    g_free(file);
}

/* One spelling for each file. With -fdebug-prefix-map the folder may be relative, and then so is the result.
 */
static char *full_path(const char *folder, const char *name)
{
    /* libdw has already put the folder before the names that lie directly in it. */
    bool is_whole = !folder || g_path_is_absolute(name) ||
                    (g_str_has_prefix(name, folder) && name[strlen(folder)] == '/');
    g_autofree char *path = is_whole ? g_strdup(name) : g_build_filename(folder, name, NULL);

    if (g_path_is_absolute(path))
        return g_canonicalize_filename(path, NULL);

    /* A path that climbs out of the stand-in for its root has to keep its "..". */
    g_autofree char *rooted = g_canonicalize_filename(path, "/\n");
    return g_str_has_prefix(rooted, "/\n/") ? g_strdup(rooted + strlen("/\n/")) : g_steal_pointer(&path);
}

/* The headers of libc, the compiler and installed libraries, also in a sysroot. */
static bool is_system_header(const char *path)
{
    return strstr(path, "/usr/include/") || strstr(path, "/include/c++/") || strstr(path, "/lib/clang/") ||
           strstr(path, "/lib/gcc/");
}

static struct source_file *find_file(struct harvest *harvest, const char *name)
{
    struct source_file *file = g_hash_table_lookup(harvest->unit_files, name);

    if (file || !name)
        return file;

    g_autofree char *path = full_path(harvest->folder, name);
    file = g_hash_table_lookup(harvest->files, path);
    if (!file) {
        file = g_new0(struct source_file, 1);
        file->is_system = is_system_header(path);
        file->path = g_steal_pointer(&path);
        g_hash_table_insert(harvest->files, file->path, file);
    }
    g_hash_table_insert(harvest->unit_files, (void *)name, file);
    return file;
}

static uint32_t number_file(struct harvest *harvest, struct source_file *file)
{
    if (file->number == 0) {
        file->number = ++harvest->file_count;
        bytes_append_string(harvest->file_names, file->path);
    }
    return file->number - 1;
}

/* A chain without a line of the user's, as in a library's template, gives its innermost line. None if all are
 * 0. */
static struct position choose(struct harvest *harvest, struct position position,
                              const struct inlined_call *call)
{
    struct position innermost = {0};

    for (;; call = inlining_caller(harvest->inlining, call)) {
        bool is_real = position.file && position.line && !(call && call->is_artificial);

        if (is_real && !position.file->is_system)
            return position;
        if (is_real && !innermost.file)
            innermost = position;
        if (!call)
            return innermost;
        position = (struct position){find_file(harvest, call->file), call->line};
    }
}

static void harvest_row(struct harvest *harvest, Dwarf_Line *row, Dwarf_Line *next)
{
    struct address_range range = {0};
    bool ends_sequence = true;
    int line = 0;

    dwarf_lineendsequence(row, &ends_sequence);
    dwarf_lineaddr(row, &range.start);
    dwarf_lineaddr(next, &range.end);
    dwarf_lineno(row, &line);

    const struct function *function = ends_sequence ? NULL : notes_find_function(harvest->notes, range.start);
    struct position given = {function ? find_file(harvest, dwarf_linesrc(row, NULL, NULL)) : NULL,
                             (uint32_t)line};
    if (!given.file)
        return;
    if (function != harvest->function || harvest->opening.line == 0)
        harvest->opening = given;
    harvest->function = function;
    if (range.start >= range.end)
        return;

    struct position chosen = choose(harvest, given, inlining_find(harvest->inlining, range.start));
    chosen = chosen.file ? chosen : harvest->opening;
    range.end = MIN(range.end, function->code.end);

    struct span span = {range, number_file(harvest, chosen.file), chosen.line};
    g_array_append_val(harvest->spans, span);
}

static void harvest_unit(struct harvest *harvest, Dwarf_Die *unit, Dwarf_Lines *rows, size_t count)
{
    g_autoptr(GHashTable) unit_files = g_hash_table_new(NULL, NULL);
    g_autoptr(Inlining) inlining = inlining_read(unit, harvest->notes);
    Dwarf_Attribute folder;

    harvest->folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &folder));
    harvest->unit_files = unit_files;
    harvest->inlining = inlining;
    harvest->function = NULL;
    for (size_t i = 0; i + 1 < count; i++)
        harvest_row(harvest, dwarf_onesrcline(rows, i), dwarf_onesrcline(rows, i + 1));
}

static void harvest_units(struct harvest *harvest, Dwarf *dwarf)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;

    while (dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
        Dwarf_Lines *rows = NULL;
        size_t count = 0;
        /* Units of types, and those that dwz makes, have no code but borrow the line table of one that has.
         */
        int tag = die.addr ? dwarf_tag(&die) : DW_TAG_invalid;
        bool has_code = tag == DW_TAG_compile_unit || tag == DW_TAG_skeleton_unit;

        if (has_code && dwarf_getsrclines(&die, &rows, &count) == 0 && g_hash_table_add(seen, rows))
            harvest_unit(harvest, &die, rows, count);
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

    bytes_append_uleb(bytes, harvest->file_count);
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

GBytes *lines_read(int fd, int shared_fd, const struct notes *notes)
{
    GByteArray *bytes = g_byte_array_new();
    g_auto(DebugSections) shared = debug_sections_open(shared_fd);
    g_auto(DebugSections) sections = debug_sections_open(fd);
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(struct span));
    g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_file);
    g_autoptr(GByteArray) file_names = g_byte_array_new();
    struct harvest harvest = {.notes = notes, .spans = spans, .files = files, .file_names = file_names};

    if (sections.dwarf && shared.dwarf)
        dwarf_setalt(sections.dwarf, shared.dwarf);
    if (sections.dwarf)
        harvest_units(&harvest, sections.dwarf);
    merge_spans(spans);
    if (spans->len)
        encode(&harvest, bytes);
    return g_byte_array_free_to_bytes(bytes);
}
