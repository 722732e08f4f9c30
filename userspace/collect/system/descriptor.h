/*
 * Helpers for file descriptors. The collector knows a recorded process's files by descriptor and never by
 * path, because the process can change where a path leads.
 *
 * A *handle* is a descriptor that may have been opened with O_PATH, and so may be good only for naming the
 * file.
 */
#pragma once

#include "base/error.h"

#include <errno.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

/* For g_auto(), with -1 as none. Closing keeps errno, so a function may return -1 and leave it set. */
typedef int Descriptor;

static inline void descriptor_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Descriptor, descriptor_close)

/* A path under /proc/self/fd that leads to the open file itself, for g_free(). */
char *descriptor_path(int fd);
/* The name by which the file was opened, for g_free(). */
char *descriptor_name(int fd);
/*
 * Fills in only the file's type, device, inode, size and modification time. It uses what the kernel has
 * cached, so it never waits for a file server. Sets errno on failure.
 */
bool descriptor_stat(int fd, struct stat *status);
/* The bytes of memory or disk that a local file really takes, so without its holes. 0 if `fd` is not open. */
uint64_t descriptor_allocated_bytes(int fd);
/* Returns 0 if `fd` is not open. Unlike descriptor_stat(), this works on a FUSE file that we may not see. */
dev_t descriptor_device(int fd);
/*
 * A string for g_free() that differs between files, and changes when a file is modified. Returns NULL with
 * errno set on failure.
 */
char *descriptor_identity(int fd);
/*
 * Opens the file behind a handle, or returns -1 with errno set. Anything but a regular file is refused with
 * EINVAL, since opening a pipe may block and opening a device may have effects.
 */
int descriptor_reopen(int fd, int flags);
