/* Finds the files in lib/dbmbpf/, which lies beside the bin/ of the running program. */
#pragma once

#include "base/error.h"

/* For g_free(). Fails unless the file can be read. */
char *support_file_path(const char *name, GError **error);
