/* The empty file of --ready-file, whose appearance tells a script that counting has begun. */
#pragma once

#include "collect/system/sudo_user.h"

/* Checks that the file can be created, and removes the one that an earlier run left. */
bool ready_file_prepare(const char *path, GError **error);
bool ready_file_create(const char *path, const struct sudo_user *owner, GError **error);
