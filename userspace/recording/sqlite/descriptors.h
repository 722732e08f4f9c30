/*
 * Lets a process that can open no file read a recording, even one that is being written. SQLite opens a
 * database and its two logs by name, so its calls of open() and stat() are answered from descriptors instead.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

/*
 * A recording that is being written is three files: the database, its write-ahead log, and an index of that.
 */
enum recording_part {
    PART_DATABASE,
    PART_WAL,
    PART_SHM,
    PART_COUNT,
};

extern const char *const recording_part_suffixes[PART_COUNT];

/* Open for reading. The logs are both -1 if there are none. */
typedef struct recording_descriptors {
    int fds[PART_COUNT];
} RecordingDescriptors;

void recording_descriptors_close(struct recording_descriptors *descriptors);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RecordingDescriptors, recording_descriptors_close)

/* Returns the name by which SQLite finds them. From then on, this process's SQLite finds no other file. */
const char *recording_descriptors_offer(const struct recording_descriptors *descriptors);
