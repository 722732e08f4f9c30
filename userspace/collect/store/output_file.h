/*
 * The files that `record` makes, perhaps as root in another user's folder. Each is made anew, so no link
 * is followed. The recording that was there before is only set aside until the new one holds something.
 * Between output_file_new() and output_file_free(), call with output_file_take_rights() in force.
 */
#pragma once

#include "collect/system/file_rights.h"

#include <stdint.h>
#include <sys/stat.h>

/* Checks that the recording can be written, and changes nothing. */
struct output_file *output_file_new(const char *path, bool rotates, const struct invoker *owner,
                                    GError **error);
/* Without output_file_keep(), puts everything back as it was. Free the writer first. */
void output_file_free(struct output_file *output_file);

/* Until the result is cleared, this thread has the rights with which the destination can be written. */
FileRights output_file_take_rights(const struct output_file *output_file);
const struct invoker *output_file_owner(const struct output_file *output_file);
/* See recording/sqlite/file_server.h. */
bool output_file_is_on_remote_fs(const struct output_file *output_file);

/* False if its folder has gone, or if another file has taken the name since a rotation. */
bool output_file_is_free(const struct output_file *output_file);
/* Moves away the recording that is there. Call it last in the `fill` of the first output_file_replace(). */
bool output_file_set_aside(struct output_file *output_file, GError **error);
const char *output_file_path(const struct output_file *output_file);
/* Of the file that was made, wherever it is now. */
bool output_file_stat(const struct output_file *output_file, struct stat *status);
/* Whether the path still leads to it. */
bool output_file_is_in_place(const struct output_file *output_file);
/*
 * Has `fill` write a new file, and renames that into place. If another file has taken the name, the new one
 * keeps its own. If it `is_last`, this makes the folder again if need be, and waits for a reader that is in
 * the way.
 */
bool output_file_replace(struct output_file *output_file, bool is_last,
                         bool (*fill)(const char *path, void *data, GError **error), void *data,
                         GError **error);
/* Fails if the file had to keep its own name, and says which. */
bool output_file_check_name(const struct output_file *output_file, GError **error);
/* The recording that was there before becomes PATH.old, or with rotation one of the earlier files. */
bool output_file_keep(struct output_file *output_file, GError **error);

/* The current file, open for reading and writing, or -1. */
int output_file_descriptor(const struct output_file *output_file);

/* Makes the finished file one of the earlier ones (see recording/series.h), which frees its name. */
bool output_file_rotate(struct output_file *output_file, int64_t started_us, GError **error);
/* Of the current file, with its journal. */
uint64_t output_file_size(const struct output_file *output_file);
/* Removes earlier files, the oldest first, until those that are left take no more than `room`. */
bool output_file_prune(struct output_file *output_file, uint64_t room, GError **error);
