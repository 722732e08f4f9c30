/*
 * Decides which source line each instruction is charged to. The line table gives the innermost inlined code,
 * which is often not the user's: with _FORTIFY_SOURCE every memcpy is on one line of a glibc header, and code
 * that the optimizer merged is on line 0. Such code is charged to the nearest caller in its chain of inlined
 * calls that is on a line of the user's.
 *
 * Units are walked one by one, since clang writes no .debug_aranges for a look-up by address.
 */
#include "elf/dwarf.h"

#include "base/cursor.h"
#include "base/number.h"
#include "elf/debug_sections.h"
#include "elf/inlining.h"

#include <dwarf.h>
#include <string.h>

struct dwarf_span {
    struct address_range range;
    uint32_t file;
    uint32_t line;
};

struct source_file {
    char *path;
    uint32_t number; /* from 1 up, once a span has it */
    bool is_system;
};

struct dwarf_line {
    struct source_file *file; /* NULL if there is none */
    uint32_t line;
};

struct dwarf_reader {
    const struct notes *notes;
    GArray *spans;
    GHashTable *files; /* struct source_file, by path */
    GByteArray *file_names;
    uint32_t file_count;
    /* About the unit that is being read: */
    const char *folder;     /* where it was compiled, or NULL */
    GHashTable *unit_files; /* by libdw's pointer to the name */
    struct inlining *inlining;
    const struct function *function; /* that of the last row */
    struct dwarf_line first_line;    /* of `function` */
};

static void free_file(void *file)
{
    g_free(((struct source_file *)file)->path);
    g_free(file);
}

/*
 * Gives each file one spelling. With -fdebug-prefix-map the folder may be relative, and so then is the path.
 */
static char *full_path(const char *folder, const char *name)
{
    /* libdw has already put the folder before the names that lie directly in it. */
    bool is_whole = !folder || g_path_is_absolute(name) ||
                    (g_str_has_prefix(name, folder) && name[strlen(folder)] == '/');
    g_autofree char *path = is_whole ? g_strdup(name) : g_build_filename(folder, name, NULL);

    if (g_path_is_absolute(path))
        return g_canonicalize_filename(path, NULL);

    /*
     * GLib simplifies only absolute paths, so a relative one is put into a made-up folder, named by a
     * newline. If its ".." lead out of that folder, it is left as it is.
     */
    g_autofree char *rooted = g_canonicalize_filename(path, "/\n");
    return g_str_has_prefix(rooted, "/\n/") ? g_strdup(rooted + strlen("/\n/")) : g_steal_pointer(&path);
}

/* The headers of libc, the compiler and installed libraries, also in a sysroot. */
static bool is_system_header(const char *path)
{
    return strstr(path, "/usr/include/") || strstr(path, "/include/c++/") || strstr(path, "/lib/clang/") ||
           strstr(path, "/lib/gcc/");
}

static struct source_file *find_file(struct dwarf_reader *reader, const char *name)
{
    struct source_file *file = g_hash_table_lookup(reader->unit_files, name);

    if (file || !name)
        return file;

    g_autofree char *path = full_path(reader->folder, name);
    file = g_hash_table_lookup(reader->files, path);
    if (!file) {
        file = g_new0(struct source_file, 1);
        file->is_system = is_system_header(path);
        file->path = g_steal_pointer(&path);
        g_hash_table_insert(reader->files, file->path, file);
    }
    g_hash_table_insert(reader->unit_files, (void *)name, file);
    return file;
}

static uint32_t number_file(struct dwarf_reader *reader, struct source_file *file)
{
    if (file->number == 0) {
        file->number = ++reader->file_count;
        bytes_append_string(reader->file_names, file->path);
    }
    return file->number - 1;
}

/*
 * Walks outwards from the line table's line through the inlined calls, to the first line of the user's. If
 * there is none, as in a library's template, it gives the innermost line. If all lines are 0 it gives no
 * file.
 */
static struct dwarf_line choose_line(struct dwarf_reader *reader, struct dwarf_line candidate,
                                     const struct inlined_call *call)
{
    struct dwarf_line innermost = {0};

    for (;; call = inlining_caller(reader->inlining, call)) {
        bool is_real = candidate.file && candidate.line && !(call && call->is_artificial);

        if (is_real && !candidate.file->is_system)
            return candidate;
        if (is_real && !innermost.file)
            innermost = candidate;
        if (!call)
            return innermost;
        candidate = (struct dwarf_line){find_file(reader, call->file), call->line};
    }
}

/* A row of the line table holds from its own address to that of the next row. */
static void read_row(struct dwarf_reader *reader, Dwarf_Line *row, Dwarf_Line *next)
{
    struct address_range range = {0};
    bool ends_sequence = true;
    int line = 0;

    dwarf_lineendsequence(row, &ends_sequence);
    dwarf_lineaddr(row, &range.start);
    dwarf_lineaddr(next, &range.end);
    dwarf_lineno(row, &line);

    const struct function *function = ends_sequence ? NULL : notes_find_function(reader->notes, range.start);
    struct dwarf_line given = {function ? find_file(reader, dwarf_linesrc(row, NULL, NULL)) : NULL,
                               (uint32_t)line};
    if (!given.file)
        return;
    if (function != reader->function || reader->first_line.line == 0)
        reader->first_line = given;
    reader->function = function;
    if (range.start >= range.end)
        return;

    struct dwarf_line chosen = choose_line(reader, given, inlining_find(reader->inlining, range.start));
    chosen = chosen.file ? chosen : reader->first_line;
    range.end = MIN(range.end, function->code.end);

    struct dwarf_span span = {range, number_file(reader, chosen.file), chosen.line};
    g_array_append_val(reader->spans, span);
}

static void read_unit(struct dwarf_reader *reader, Dwarf_Die *unit, Dwarf_Lines *rows, size_t count)
{
    g_autoptr(GHashTable) unit_files = g_hash_table_new(NULL, NULL);
    g_autoptr(Inlining) inlining = inlining_read(unit, reader->notes);
    Dwarf_Attribute folder;

    reader->folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &folder));
    reader->unit_files = unit_files;
    reader->inlining = inlining;
    reader->function = NULL;
    for (size_t i = 0; i + 1 < count; i++)
        read_row(reader, dwarf_onesrcline(rows, i), dwarf_onesrcline(rows, i + 1));
}

/* Of a translated library, few units have run. One that does not say where its code is may hold any. */
static bool may_hold_noted_code(const struct notes *notes, Dwarf_Die *unit)
{
    struct address_range range;
    Dwarf_Addr base = 0;
    ptrdiff_t next = dwarf_ranges(unit, 0, &base, &range.start, &range.end);

    if (next <= 0)
        return true;
    while (next > 0 && !notes_overlap(notes, range))
        next = dwarf_ranges(unit, next, &base, &range.start, &range.end);
    return next != 0;
}

static void read_units(struct dwarf_reader *reader, Dwarf *dwarf)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;

    while (dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
        Dwarf_Lines *rows = NULL;
        size_t count = 0;
        /*
         * Units of types, and those that dwz makes, have no code. They share the line table of one that has.
         */
        int tag = die.addr ? dwarf_tag(&die) : DW_TAG_invalid;
        bool has_code = tag == DW_TAG_compile_unit || tag == DW_TAG_skeleton_unit;

        if (has_code && may_hold_noted_code(reader->notes, &die) &&
            dwarf_getsrclines(&die, &rows, &count) == 0 && g_hash_table_add(seen, rows))
            read_unit(reader, &die, rows, count);
    }
}

static int compare_spans(const void *left, const void *right)
{
    const struct dwarf_span *a = left, *b = right;

    return COMPARE(a->range.start, b->range.start);
}

/*
 * Sorts the spans, joins neighbours on one line, and drops overlaps. Those arise when several units had a
 * copy of an inline function, and all describe the one that the linker kept.
 */
static void merge_spans(GArray *spans)
{
    guint kept = 0;

    g_array_sort(spans, compare_spans);
    for (guint i = 0; i < spans->len; i++) {
        struct dwarf_span span = g_array_index(spans, struct dwarf_span, i);
        struct dwarf_span *last = kept ? &g_array_index(spans, struct dwarf_span, kept - 1) : NULL;

        if (last && span.range.start < last->range.end)
            continue;
        if (last && span.range.start == last->range.end && span.file == last->file && span.line == last->line)
            last->range.end = span.range.end;
        else
            g_array_index(spans, struct dwarf_span, kept++) = span;
    }
    g_array_set_size(spans, kept);
}

static void encode(const struct dwarf_reader *reader, GByteArray *bytes)
{
    uint64_t address = 0;

    bytes_append_uleb(bytes, reader->file_count);
    g_byte_array_append(bytes, reader->file_names->data, reader->file_names->len);
    bytes_append_uleb(bytes, reader->spans->len);
    for (guint i = 0; i < reader->spans->len; i++) {
        const struct dwarf_span *span = &g_array_index(reader->spans, struct dwarf_span, i);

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
    g_autoptr(GArray) spans = g_array_new(FALSE, FALSE, sizeof(struct dwarf_span));
    g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_file);
    g_autoptr(GByteArray) file_names = g_byte_array_new();
    struct dwarf_reader reader = {.notes = notes, .spans = spans, .files = files, .file_names = file_names};

    if (sections.dwarf && shared.dwarf)
        dwarf_setalt(sections.dwarf, shared.dwarf);
    if (sections.dwarf)
        read_units(&reader, sections.dwarf);
    merge_spans(spans);
    if (spans->len)
        encode(&reader, bytes);
    return g_byte_array_free_to_bytes(bytes);
}
