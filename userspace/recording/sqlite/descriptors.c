#include "recording/sqlite/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The made-up path under which SQLite is told to look. */
#define NAME "/dbmbpf-descriptors"

const char *const recording_part_suffixes[PART_COUNT] = {"", "-wal", "-shm"};

static struct recording_descriptors offered;

void recording_descriptors_close(struct recording_descriptors *descriptors)
{
    for (int i = 0; i < PART_COUNT; i++) {
        if (descriptors->fds[i] >= 0)
            close(g_steal_fd(&descriptors->fds[i]));
    }
}

/* The descriptor that a path stands for, or -1 with errno set. */
static int find(const char *path)
{
    errno = ENOENT;
    for (int i = 0; i < PART_COUNT && g_str_has_prefix(path, NAME); i++) {
        if (g_str_equal(path + strlen(NAME), recording_part_suffixes[i]))
            return offered.fds[i];
    }
    return -1;
}

/* SQLite first tries to open the logs for writing, and must know that it could not. */
static int open_offered(const char *path, int flags, int mode G_GNUC_UNUSED)
{
    int fd = find(path);

    if (fd >= 0 && (flags & O_ACCMODE) != O_RDONLY) {
        errno = EROFS;
        return -1;
    }
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

static int stat_offered(const char *path, struct stat *status)
{
    int fd = find(path);

    return fd < 0 ? -1 : fstat(fd, status);
}

const char *recording_descriptors_offer(const struct recording_descriptors *descriptors)
{
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);

    offered = *descriptors;
    vfs->xSetSystemCall(vfs, "open", (sqlite3_syscall_ptr)open_offered);
    vfs->xSetSystemCall(vfs, "stat", (sqlite3_syscall_ptr)stat_offered);
    return NAME;
}
