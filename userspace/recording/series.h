/* The names of the earlier files of a recording that is rotated. They sort in the order of their times. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* PATH.20270102T153404.123456Z, for g_free(). `started_us` is since 1970. */
char *series_name(const char *path, int64_t started_us);
/* The paths of all such regular files, oldest first. */
GPtrArray *series_list(const char *path);
