#include "collect/system/descriptor.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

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

static bool stat_cached(int fd, unsigned wanted, struct stat *status)
{
    struct statx found;

    errno = EBADF;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, &found) != 0)
        return false;
    *status = (struct stat){
        .st_mode = found.stx_mode,
        .st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
        .st_ino = found.stx_ino,
        .st_size = (off_t)found.stx_size,
        .st_mtim = {found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec},
    };
    return true;
}

bool descriptor_stat(int fd, struct stat *status)
{
    return stat_cached(fd, STATX_TYPE | STATX_INO | STATX_SIZE | STATX_MTIME, status);
}

uint64_t descriptor_allocated_bytes(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 ? (uint64_t)status.st_blocks * S_BLKSIZE : 0;
}

dev_t descriptor_device(int fd)
{
    struct stat status;

    return stat_cached(fd, 0, &status) ? status.st_dev : 0;
}

char *descriptor_identity(int fd)
{
    struct stat status;

    if (!descriptor_stat(fd, &status))
        return NULL;
    return g_strdup_printf("%lu %lu %ld %ld.%ld", status.st_dev, status.st_ino, status.st_size,
                           status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

int descriptor_reopen(int fd, int flags)
{
    g_autofree char *path = descriptor_path(fd);
    struct stat status;

    if (!descriptor_stat(fd, &status))
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    return open(path, flags | O_CLOEXEC | O_NONBLOCK);
}
