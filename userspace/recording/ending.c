#include "recording/ending.h"

#include <glib.h>

static bool is_timed(const char *ending)
{
    return g_str_has_prefix(ending, ENDING_TIME_UP) || g_str_has_prefix(ending, ENDING_FULL) ||
           g_str_has_prefix(ending, ENDING_ROTATED);
}

/* A merge of commands that ended with different statuses has no ending. */
static bool is_of_command(const char *ending)
{
    return !*ending || g_str_has_prefix(ending, ENDING_COMMAND);
}

enum recording_extent ending_extent(const struct recording_info *info)
{
    if (is_timed(info->ending))
        return EXTENT_TIMED;
    return info->scope == SCOPE_COMMAND && is_of_command(info->ending) ? EXTENT_RUN : EXTENT_STOPPED;
}

const char *ending_blend(const char *a, const char *b)
{
    if (g_str_equal(a, b) || g_str_equal(b, ENDING_ROTATED))
        return a;
    if (g_str_equal(a, ENDING_ROTATED))
        return b;
    return is_of_command(a) && is_of_command(b) ? "" : "its parts ended in different ways";
}
