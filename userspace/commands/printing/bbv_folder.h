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

/*
 * Makes the folder if need be. Fails if it has a file with one of the names above that no earlier run wrote.
 */
struct bbv_folder *bbv_folder_open(const char *path, GError **error);
/* Removes the new files, unless they were committed. */
void bbv_folder_free(struct bbv_folder *folder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BbvFolder, bbv_folder_free)

/* Opens a new file, for the caller to fclose(). Each name can be given only once. */
FILE *bbv_folder_create(const struct bbv_folder *folder, const char *name, GError **error);
/* Removes an earlier run's files, and moves the new ones into place. */
bool bbv_folder_commit(const struct bbv_folder *folder, GError **error);
