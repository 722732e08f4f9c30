/* The names that `record` gives to the finished files of a recording that it rotates. They sort by time. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* PATH.20270102T153404.123456Z, for g_free(). `started_us` is since 1970. */
char *series_name(const char *path, int64_t started_us);
/* The regular files that have such names for `path`, oldest first. */
GPtrArray *series_list(const char *path);
