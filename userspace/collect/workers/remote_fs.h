/*
 * Safe access to *remote* files: those on FUSE and NFS.
 *
 * Any call on such a file, even close(), may wait forever for its server. No signal ends that wait, and the
 * process cannot even exit. A user can mount such a file system and run a program from it, so the collector
 * holds these files only by O_PATH handles. A worker, which can be abandoned, opens the file and copies it
 * into memory, and the collector reads the copy.
 *
 * The functions that return a descriptor return -1 with errno set on failure. ETIMEDOUT means that the server
 * does not answer.
 */
#pragma once

#include "collect/system/descriptor.h"

#include <stdint.h>

/* Whether the file is remote. This never asks its server. */
bool remote_fs_holds(int fd);

/* Opens any handle for reading, as descriptor_reopen() does. For a remote file it returns a copy. */
int remote_fs_reopen(int handle);
/* For a job that keeps its privileges: copies an open file into a memfd, if it has at most `room` bytes. */
int remote_fs_copy(int file, uint64_t room);
/* image_has_notes() for any handle, without making a copy. Returns 1, 0, or -1 with errno set. */
int remote_fs_has_notes(int handle);
/* A debug_opener (elf/debug_file.h) that is safe wherever the path leads. */
int remote_fs_open_debug(int root, const char *path);
/*
 * Takes a descriptor that a recorded process has sent, and returns it. If the file is remote, this closes the
 * descriptor safely and returns a handle instead. Only the main thread may call it.
 */
int remote_fs_receive(int fd);

/* As g_strerror(), but with the meanings that errno values have here. */
const char *remote_fs_strerror(int number);
