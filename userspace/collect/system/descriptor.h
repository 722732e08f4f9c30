/* File descriptors. Files of a target are known by descriptor, since the target controls their paths. */
#pragma once

#include "base/error.h"

#include <errno.h>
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

/* A path that leads to the open file itself, for g_free(). */
char *descriptor_path(int fd);
/* The name by which the file was opened, for g_free(). */
char *descriptor_name(int fd);
/* The file's kind, device, inode, size and time of change, without asking any server. Sets errno. */
bool descriptor_stat(int fd, struct stat *status);
/* 0 if `fd` is not open. FUSE tells this even to a user who may not see the file. */
dev_t descriptor_device(int fd);
/* Differs between files, and between the contents that one file has had. For g_free(); NULL sets errno. */
char *descriptor_identity(int fd);
/* Opens the file anew if it is a regular one, which cannot block or stir a device. Sets errno otherwise. */
int descriptor_reopen(int fd, int flags);
