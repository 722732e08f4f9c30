/*
 * The files that `record` makes, perhaps as root in another user's folder. Each is made anew, so no link
 * is followed. The recording that was there before is only set aside until the new one holds something.
 */
#pragma once

#include "collect/invoker.h"

#include <stdint.h>

/* Checks that the recording can be written, and changes nothing. */
struct destination *destination_new(const char *path, bool rotates, const struct invoker *owner,
                                    GError **error);
/* Without destination_keep(), puts everything back as it was. Free the writer first. */
void destination_free(struct destination *destination);

/* Makes the empty file, and returns its path. */
const char *destination_create(struct destination *destination, GError **error);
/* The recording that was there before becomes PATH.old, or with rotation one of the earlier files. */
bool destination_keep(struct destination *destination, GError **error);

/* Whether a collector has it open. */
bool is_being_recorded(const char *path);
/*
 * Keeps collectors from replacing an existing recording until `file` is closed. False if one has it already.
 * `file` is -1 if it cannot be opened for writing.
 */
bool destination_claim(const char *path, int *file);

/* Makes the finished file one of the earlier ones (see recording/series.h), for destination_create(). */
bool destination_rotate(struct destination *destination, int64_t started_us, GError **error);
/* Of the current file, with its journal. */
uint64_t destination_size(const struct destination *destination);
/* Removes earlier files, the oldest first, until those that are left take no more than `room`. */
bool destination_prune(struct destination *destination, uint64_t room, GError **error);

/* Checks that the file can be made, and removes one that an earlier run left. */
bool ready_file_prepare(const char *path, GError **error);
bool ready_file_create(const char *path, const struct invoker *owner, GError **error);
