/*
 * The folder of `dbmbpf bbv -o`. New files are written in a hidden folder inside it, and take the place of an
 * earlier run's only when all are complete.
 */
#pragma once

#include "base/error.h"

#include <stdio.h>

#define BBV_MAP_NAME "blocks.csv"
#define BBV_GLOBAL_NAME "global.bb"
#define BBV_THREAD_NAME "thread-%u.bb"

typedef struct bbv_folder BbvFolder;

/* Makes it if need be. Fails if it has a file of one of those names that no earlier run wrote. */
struct bbv_folder *bbv_folder_open(const char *path, GError **error);
/* Drops what was not committed. */
void bbv_folder_free(struct bbv_folder *folder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BbvFolder, bbv_folder_free)

/* For fclose(). Each name can be given once. */
FILE *bbv_folder_create(const struct bbv_folder *folder, const char *name, GError **error);
bool bbv_folder_commit(const struct bbv_folder *folder, GError **error);
