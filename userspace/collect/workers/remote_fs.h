/*
 * Files that a server stands behind: those on FUSE and NFS. Any call on one, even close(), may wait for good,
 * and no signal ends that wait or lets its process exit. So the collector holds them only by O_PATH. A
 * worker, which can be abandoned, does the rest, and the collector reads a copy in memory.
 *
 * remote_fs_receive() is for the main thread. A descriptor that is returned may be -1, with errno set:
 * ETIMEDOUT if the server does not answer.
 */
#pragma once

#include "collect/system/descriptor.h"

#include <stdint.h>

bool remote_fs_holds(int fd);

/* As descriptor_reopen() for reading, but it gives a copy of a served file. */
int remote_fs_reopen(int handle);
/* For a worker that keeps its privileges: a copy in memory, of at most `room` bytes. */
int remote_fs_copy(int file, uint64_t room);
/* As image_has_notes() on a handle, with no copy. Returns 0, 1 or -1. */
int remote_fs_has_notes(int handle);
/* A debug_opener. */
int remote_fs_open_debug(int root, const char *path);
/* Takes a descriptor that a target has sent. For a served file, it gives a handle instead. */
int remote_fs_receive(int fd);

/* As g_strerror(), but it explains the errors above. */
const char *remote_fs_strerror(int number);
