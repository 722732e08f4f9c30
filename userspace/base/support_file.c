#include "base/support_file.h"

#include <errno.h>
#include <unistd.h>

char *support_file_path(const char *name, GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);

    if (!self) {
        g_prefix_error(error, "cannot find its own folder: ");
        return NULL;
    }
    g_autofree char *filename = g_build_filename("..", "..", "lib", "dbmbpf", name, NULL);
    g_autofree char *path = g_canonicalize_filename(filename, self);

    if (access(path, R_OK) == 0)
        return g_steal_pointer(&path);
    fail(error, DBMBPF_ERROR_NOT_FOUND, "%s: %s; keep bin/ and lib/dbmbpf/ together", path,
         g_strerror(errno));
    return NULL;
}
