/*
 * The file lock that marks a recording as being written, so that a second dbmbpf does not replace it. The
 * lock belongs to a descriptor, and ends when that is closed. On a file system without locks there is no such
 * guard.
 */
#pragma once

#include <stdbool.h>

/* `file` is open for writing. Returns false only if someone else holds the lock. */
bool recording_lock_take(int file);
/*
 * Opens an existing recording and locks it. Returns false only if someone else holds the lock. The caller
 * closes `file`, which is -1 if the recording cannot be opened for writing.
 */
bool recording_lock_claim(const char *path, int *file);
bool recording_lock_is_held(const char *path);
