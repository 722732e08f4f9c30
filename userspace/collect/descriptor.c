#include "collect/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>

#define DELETED " (deleted)"

char *descriptor_path(int fd)
{
    return g_strdup_printf("/proc/self/fd/%d", fd);
}

char *descriptor_name(int fd)
{
    g_autofree char *path = descriptor_path(fd);
    char *name = g_file_read_link(path, NULL);

    if (name && g_str_has_suffix(name, DELETED))
        name[strlen(name) - strlen(DELETED)] = '\0';
    return name ? name : g_strdup("a file of unknown name");
}

char *descriptor_identity(int fd)
{
    struct stat status;

    if (fstat(fd, &status) != 0)
        return NULL;
    return g_strdup_printf("%lu %lu %ld %ld.%ld", status.st_dev, status.st_ino, status.st_size,
                           status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

int descriptor_reopen(int fd, int flags)
{
    g_autofree char *path = descriptor_path(fd);
    struct stat status;

    if (fstat(fd, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    return open(path, flags | O_CLOEXEC | O_NONBLOCK);
}
