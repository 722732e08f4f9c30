#include "recording/series.h"

#include <string.h>
#include <sys/stat.h>

#define SUFFIX_PATTERN "^\\.[0-9]{8}T[0-9]{6}\\.[0-9]{6}Z$"
/* The end of the year 9999. */
#define LATEST_US INT64_C(253402300799999999)

char *series_name(const char *path, int64_t started_us)
{
    g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);
    g_autoptr(GDateTime) start = g_date_time_add(epoch, CLAMP(started_us, 0, LATEST_US));
    g_autofree char *suffix = g_date_time_format(start, ".%Y%m%dT%H%M%S.%fZ");

    return g_strconcat(path, suffix, NULL);
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

GPtrArray *series_list(const char *path)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *base = g_path_get_basename(path);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    g_autoptr(GRegex) suffix = g_regex_new(SUFFIX_PATTERN, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (!g_str_has_prefix(name, base) || !g_regex_match(suffix, name + strlen(base), 0, NULL))
            continue;
        g_autofree char *file = g_strconcat(path, name + strlen(base), NULL);
        struct stat status;

        if (lstat(file, &status) == 0 && S_ISREG(status.st_mode))
            g_ptr_array_add(paths, g_steal_pointer(&file));
    }
    g_ptr_array_sort(paths, compare_paths);
    return paths;
}
