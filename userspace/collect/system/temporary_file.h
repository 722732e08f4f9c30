/* Temporary files in the folder of a given path: to be renamed to that path, or to test that it can be
 * written. */
#pragma once

#include "collect/system/sudo_user.h"

/* Creates PATH.XXXXXX, and gives its name for g_free(). Returns a descriptor, or -1 with errno set. */
int temporary_file_create(const char *path, char **name);

/*
 * Creates such a file, gives it to `owner` unless that is NULL, allocates `size` bytes, and removes it again.
 * Returns 0, or the errno value of the step that failed.
 */
int temporary_file_try(const char *path, const struct sudo_user *owner, off_t size);

/*
 * Whether root is refused there, so that the file must be made with the rights of the user behind sudo. A
 * file server may treat root as "nobody", and still let that user in.
 */
bool temporary_file_needs_user(const char *path, const struct sudo_user *user);
