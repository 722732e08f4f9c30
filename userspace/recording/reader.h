/*
 * Reads a recording into memory.
 *
 * The file is read whole in one short transaction, so that a collector which is still writing it is not held
 * up. It is not trusted: every reference in it is checked on the way in. Rows that do not match their
 * checksum are left out, with the rows that belong to them, and a LOSS_DAMAGED says so.
 */
#pragma once

#include "recording/recording.h"

/* Only this one names the file in its errors. */
struct recording *recording_read(const char *path, GError **error);
/* Reads only `tables`, which are TABLE_BIT()s. */
struct recording *recording_read_tables(const char *path, unsigned tables, GError **error);
/* From the contents of a finished file, for reports that need neither pieces nor traces. */
struct recording *recording_read_bytes(const char *path, GBytes *bytes, GError **error);
/* From open files, which a collector may be writing. This too gives neither pieces nor traces. */
struct recording *recording_read_descriptors(const char *path,
                                             const struct recording_descriptors *descriptors, GError **error);
/*
 * Reads the file again into the same object, to see what has been committed since. The modules stay, and are
 * not parsed again; every other object is new. Pieces are not brought up to date. It fails if the path now
 * leads to another recording, and after a failure the object can only be freed.
 */
bool recording_refresh(struct recording *recording, GError **error);
