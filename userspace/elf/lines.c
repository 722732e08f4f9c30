#include "elf/lines.h"

#include "base/cursor.h"
#include "base/range.h"

#include <stdlib.h>

struct line_span {
    struct address_range range;
    struct source_line source;
};

struct lines {
    struct line_span *spans;
    uint32_t count;
    const char **files; /* ends in NULL */
};

struct lines *lines_parse(GBytes *bytes, GStringChunk *strings, GError **error)
{
    g_autoptr(Lines) lines = g_new0(struct lines, 1);
    struct cursor cursor = cursor_over_bytes(bytes);

    if (!cursor_left(&cursor))
        return g_steal_pointer(&lines);

    uint32_t file_count = cursor_count(&cursor);
    const char **files = lines->files = g_new0(const char *, file_count + 1UL);
    for (uint32_t i = 0; i < file_count; i++)
        files[i] = g_string_chunk_insert_const(strings, cursor_string(&cursor));

    uint64_t address = 0;
    lines->count = cursor_count(&cursor);
    lines->spans = g_new0(struct line_span, lines->count);
    for (uint32_t i = 0; i < lines->count && !cursor.fault; i++) {
        struct line_span *span = &lines->spans[i];

        span->range.start = address += cursor_uleb_max(&cursor, ~address);
        span->range.end = address += cursor_uleb_max(&cursor, ~address);
        span->source.file = files[cursor_uleb_max(&cursor, MAX(file_count, 1) - 1)];
        span->source.line = (uint32_t)cursor_uleb_max(&cursor, UINT32_MAX);
    }
    return cursor_check(&cursor, "the line table", error) ? g_steal_pointer(&lines) : NULL;
}

void lines_free(struct lines *lines)
{
    if (!lines)
        return;
    g_free(lines->spans);
    g_free(lines->files);
    g_free(lines);
}

void lines_list_files(const struct lines *lines, GHashTable *files)
{
    for (const char **file = lines->files; file && *file; file++)
        g_hash_table_add(files, (void *)*file);
}

static int compare_address_to_span(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct line_span *span = element;

    return address < span->range.start ? -1 : address >= span->range.end;
}

struct source_line lines_find(const struct lines *lines, uint64_t address)
{
    const struct line_span *span =
        lines->count ? bsearch(&address, lines->spans, lines->count, sizeof *span, compare_address_to_span)
                     : NULL;

    return span ? span->source : (struct source_line){0};
}
