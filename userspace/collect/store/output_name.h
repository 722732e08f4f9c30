/*
 * Looks after the name that -o gives: creates the file, replaces it, and renames it at a rotation. What goes
 * into the file is the caller's business.
 *
 * dbmbpf may be root and write into another user's folder. So it never opens an existing name to write a
 * recording, as that could follow a planted link. Each file is made under a temporary name, and renamed into
 * place.
 *
 * A run that fails must not destroy the recording that was there before. That one is first only *set aside*
 * under a temporary name. It becomes PATH.old once the new one holds something, and is otherwise put back.
 *
 * Between output_name_new() and output_name_free(), call these functions with output_name_take_rights() in
 * force.
 */
#pragma once

#include "collect/system/file_rights.h"

#include <stdint.h>
#include <sys/stat.h>

/* Checks that the recording can be written, and changes nothing. */
struct output_name *output_name_new(const char *path, bool rotates, const struct sudo_user *owner,
                                    GError **error);
/*
 * Unless output_name_keep() was called, this puts everything back as it was. Free the recording's writer
 * first.
 */
void output_name_free(struct output_name *output);

/* Until the result is cleared, this thread has the rights with which the file can be written. */
FileRights output_name_take_rights(const struct output_name *output);
const struct sudo_user *output_name_owner(const struct output_name *output);
/* See recording/sqlite/network_fs.h. */
bool output_name_is_on_remote_fs(const struct output_name *output);

/*
 * Whether a new file can take the name. It cannot if the folder has gone, or if another file has taken the
 * name since a rotation.
 */
bool output_name_is_free(const struct output_name *output);
/* Sets aside the recording that is there. Call it last in the `fill` of the first output_name_replace(). */
bool output_name_set_aside(struct output_name *output, GError **error);
/*
 * Where the file is: under the name that was asked for, or its temporary one if another file has taken that.
 */
const char *output_name_path(const struct output_name *output);
/* The status of the file that was made, even if someone has renamed or removed it. */
bool output_name_stat(const struct output_name *output, struct stat *status);
/* Whether output_name_path() still leads to that file. */
bool output_name_is_in_place(const struct output_name *output);
/*
 * Has `fill` write a new file under a temporary name, and renames that into place. If someone else's file has
 * taken the name, the new one keeps its temporary name. If it `is_last`, this tries harder: it makes the
 * folder again if that has gone, and waits for a reader that is in the way.
 */
bool output_name_replace(struct output_name *output, bool is_last,
                         bool (*fill)(const char *path, void *data, GError **error), void *data,
                         GError **error);
/* Fails if the file had to keep its temporary name, and gives that name in the error. */
bool output_name_check_name(const struct output_name *output, GError **error);
/*
 * Makes the new recording final. The one that was set aside becomes PATH.old, or with rotation an earlier
 * file.
 */
bool output_name_keep(struct output_name *output, GError **error);

/* A descriptor of the current file, which stays the output file's; or -1. */
int output_name_descriptor(const struct output_name *output);

/*
 * Renames the finished file to be one of the earlier ones (recording/series.h), which frees the name for the
 * next.
 */
bool output_name_rotate(struct output_name *output, int64_t started_us, GError **error);
/* The bytes of the current file, with its -wal and -shm. */
uint64_t output_name_size(const struct output_name *output);
/* Removes earlier files, the oldest first, until those that are left take no more than `room`. */
bool output_name_prune(struct output_name *output, uint64_t room, GError **error);
