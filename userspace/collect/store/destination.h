/*
 * The files that `record` makes, perhaps as root in another user's folder. Each is made anew, so no link
 * is followed. The recording that was there before is only set aside until the new one holds something.
 * Between destination_new() and destination_free(), call with destination_take_rights() in force.
 */
#pragma once

#include "collect/system/file_rights.h"

#include <stdint.h>
#include <sys/stat.h>

/* Checks that the recording can be written, and changes nothing. */
struct destination *destination_new(const char *path, bool rotates, const struct invoker *owner,
                                    GError **error);
/* Without destination_keep(), puts everything back as it was. Free the writer first. */
void destination_free(struct destination *destination);

/* Until the result is cleared, this thread has the rights with which the destination can be written. */
FileRights destination_take_rights(const struct destination *destination);
const struct invoker *destination_owner(const struct destination *destination);
/* See recording/file_server.h. */
bool destination_is_on_remote_fs(const struct destination *destination);

/* False if its folder has gone, or if another file has taken the name since a rotation. */
bool destination_is_free(const struct destination *destination);
/* Moves away the recording that is there. Call it last in the `fill` of the first destination_replace(). */
bool destination_set_aside(struct destination *destination, GError **error);
const char *destination_path(const struct destination *destination);
/* Of the file that was made, wherever it is now. */
bool destination_stat(const struct destination *destination, struct stat *status);
/* Whether the path still leads to it. */
bool destination_is_in_place(const struct destination *destination);
/*
 * Has `fill` write a new file, and renames that into place. If another file has taken the name, the new one
 * keeps its own. If it `is_last`, this makes the folder again if need be, and waits for a reader that is in
 * the way.
 */
bool destination_replace(struct destination *destination, bool is_last,
                         bool (*fill)(const char *path, void *data, GError **error), void *data,
                         GError **error);
/* Fails if the file had to keep its own name, and says which. */
bool destination_check_name(const struct destination *destination, GError **error);
/* The recording that was there before becomes PATH.old, or with rotation one of the earlier files. */
bool destination_keep(struct destination *destination, GError **error);

/* The current file, open for reading and writing, or -1. */
int destination_file(const struct destination *destination);

/* Whether a collector has it open. */
bool is_being_recorded(const char *path);
/*
 * Keeps collectors from replacing an existing recording until `file` is closed. False if one has it already.
 * `file` is -1 if it cannot be opened for writing.
 */
bool destination_claim(const char *path, int *file);

/* Makes the finished file one of the earlier ones (see recording/series.h), which frees its name. */
bool destination_rotate(struct destination *destination, int64_t started_us, GError **error);
/* Of the current file, with its journal. */
uint64_t destination_size(const struct destination *destination);
/* Removes earlier files, the oldest first, until those that are left take no more than `room`. */
bool destination_prune(struct destination *destination, uint64_t room, GError **error);

/* Checks that the file can be made, and removes one that an earlier run left. */
bool ready_file_prepare(const char *path, GError **error);
bool ready_file_create(const char *path, const struct invoker *owner, GError **error);
