#include "base/error.h"

#include <errno.h>

// clang-format off
G_DEFINE_QUARK(dbmbpf-error, dbmbpf_error)
// clang-format on

bool fail(GError **error, enum dbmbpf_error code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(DBMBPF_ERROR, (int)code, format, arguments));
    va_end(arguments);
    return false;
}

static enum dbmbpf_error code_for_errno(int number)
{
    switch (number) {
    case EACCES:
    case EPERM:
        return DBMBPF_ERROR_PERMISSION;
    case ENOENT:
    case ESRCH:
        return DBMBPF_ERROR_NOT_FOUND;
    default:
        return DBMBPF_ERROR_SYSTEM;
    }
}

bool fail_errno(GError **error, int number, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return fail(error, code_for_errno(number), "%s: %s", what, g_strerror(number));
}
