#include "analysis/simpoint/simpoints_file.h"

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define MAX_BYTES (1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

static char *read_text(const char *path, GError **error)
{
    g_autoptr(FILE) file = fopen(path, "re");
    g_autofree char *text = g_malloc0(MAX_BYTES + 2);
    size_t size = file ? fread(text, 1, MAX_BYTES + 1, file) : 0;

    if (!file || ferror(file))
        fail_errno(error, errno, "cannot read it");
    else if (size > MAX_BYTES)
        fail(error, DBMBPF_ERROR_LIMIT, "it is larger than 1 MiB, so it is not a .simpoints file");
    else if (strlen(text) != size)
        fail(error, DBMBPF_ERROR_FOREIGN, "it is not plain text, so it is not a .simpoints file");
    else
        return g_steal_pointer(&text);
    return NULL;
}

static int compare(const void *first, const void *second)
{
    return (*(const uint32_t *)first > *(const uint32_t *)second) -
           (*(const uint32_t *)first < *(const uint32_t *)second);
}

static bool take_line(GArray *points, char *line, unsigned limit, GError **error)
{
    line[strcspn(line, "#")] = '\0';
    g_auto(GStrv) fields = g_regex_split_simple("\\s+", g_strstrip(line), G_REGEX_RAW, 0);
    guint64 interval = 0;

    if (!*line)
        return true;
    if (g_strv_length(fields) != 2 ||
        !g_ascii_string_to_unsigned(fields[0], 10, 0, UINT32_MAX, &interval, NULL) ||
        !g_ascii_string_to_unsigned(fields[1], 10, 0, UINT64_MAX, NULL, NULL))
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "expected an interval's number, below 2^32, and then its cluster's, as in '12 0'");
    uint32_t point = (uint32_t)interval;
    if (g_array_binary_search(points, &point, compare, NULL))
        return true;
    g_array_append_val(points, point);
    g_array_sort(points, compare);
    return points->len <= limit ||
           fail(error, DBMBPF_ERROR_LIMIT, "more than %u intervals; choose fewer simulation points", limit);
}

GArray *simpoints_file_read(const char *path, unsigned limit, GError **error)
{
    g_autofree char *text = read_text(path, error);

    if (!text)
        return NULL;
    g_autoptr(GArray) points = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    char *rest = text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    const char *line_end = strchr(text, '\n') ? "\n" : "\r";

    for (unsigned number = 1; rest; number++) {
        if (!take_line(points, strsep(&rest, line_end), limit, error)) {
            g_prefix_error(error, "line %u: ", number);
            return NULL;
        }
    }
    if (points->len == 0) {
        fail(error, DBMBPF_ERROR_FOREIGN, "it names no interval; make one with 'dbmbpf simpoint'");
        return NULL;
    }
    return g_steal_pointer(&points);
}
