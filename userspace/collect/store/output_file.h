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
 * Between output_file_new() and output_file_free(), call these functions with output_file_take_rights() in
 * force.
 */
#pragma once

#include "collect/system/file_rights.h"

#include <stdint.h>
#include <sys/stat.h>

/* Checks that the recording can be written, and changes nothing. */
struct output_file *output_file_new(const char *path, bool rotates, const struct invoker *owner,
                                    GError **error);
/*
 * Unless output_file_keep() was called, this puts everything back as it was. Free the recording's writer
 * first.
 */
void output_file_free(struct output_file *output);

/* Until the result is cleared, this thread has the rights with which the file can be written. */
FileRights output_file_take_rights(const struct output_file *output);
const struct invoker *output_file_owner(const struct output_file *output);
/* See recording/sqlite/file_server.h. */
bool output_file_is_on_remote_fs(const struct output_file *output);

/*
 * Whether a new file can take the name. It cannot if the folder has gone, or if another file has taken the
 * name since a rotation.
 */
bool output_file_is_free(const struct output_file *output);
/* Sets aside the recording that is there. Call it last in the `fill` of the first output_file_replace(). */
bool output_file_set_aside(struct output_file *output, GError **error);
/*
 * Where the file is: under the name that was asked for, or its temporary one if another file has taken that.
 */
const char *output_file_path(const struct output_file *output);
/* The status of the file that was made, even if someone has renamed or removed it. */
bool output_file_stat(const struct output_file *output, struct stat *status);
/* Whether output_file_path() still leads to that file. */
bool output_file_is_in_place(const struct output_file *output);
/*
 * Has `fill` write a new file under a temporary name, and renames that into place. If someone else's file has
 * taken the name, the new one keeps its temporary name. If it `is_last`, this tries harder: it makes the
 * folder again if that has gone, and waits for a reader that is in the way.
 */
bool output_file_replace(struct output_file *output, bool is_last,
                         bool (*fill)(const char *path, void *data, GError **error), void *data,
                         GError **error);
/* Fails if the file had to keep its temporary name, and gives that name in the error. */
bool output_file_check_name(const struct output_file *output, GError **error);
/*
 * Makes the new recording final. The one that was set aside becomes PATH.old, or with rotation an earlier
 * file.
 */
bool output_file_keep(struct output_file *output, GError **error);

/* A descriptor of the current file, which stays the output file's; or -1. */
int output_file_descriptor(const struct output_file *output);

/*
 * Renames the finished file to be one of the earlier ones (recording/series.h), which frees the name for the
 * next.
 */
bool output_file_rotate(struct output_file *output, int64_t started_us, GError **error);
/* The bytes of the current file, with its -wal and -shm. */
uint64_t output_file_size(const struct output_file *output);
/* Removes earlier files, the oldest first, until those that are left take no more than `room`. */
bool output_file_prune(struct output_file *output, uint64_t room, GError **error);
