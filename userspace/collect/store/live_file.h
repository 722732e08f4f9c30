/*
 * Keeps the recording that is being written at its destination, whatever happens there.
 *
 * Usually SQLite writes the file in place. That does not work on a file server
 * (recording/sqlite/file_server.h), nor once someone has removed, renamed or replaced the file, its log or
 * its folder. The writer then goes on in a nameless local file, and whole copies of that are renamed into
 * place.
 */
#pragma once

#include "collect/store/output_file.h"
#include "recording/writer.h"

#include <sys/stat.h>

#define LIVE_FILE_LOGS 2

struct live_file {
    struct output_file *output_file;
    bool is_copied;
    uint64_t next_copy_ns;
    bool is_lost; /* the destination does not hold the recording, and an error has said so */
    /* As the last commit left them: the file, and its -wal and -shm. */
    struct stat file;
    struct stat logs[LIVE_FILE_LOGS];
};

struct recording_writer *live_file_open(struct live_file *live, const struct recording_info *info,
                                        GError **error);
/* Call before the writer is used. If the file was written over, this fails and takes the writer away. */
bool live_file_check(struct live_file *live, struct recording_writer **writer, GError **error);
bool live_file_commit(struct live_file *live, struct recording_writer *writer, GError **error);
/* Unless it `rotates`, it is an error if another file has taken the name; the error says where this one is.
 */
bool live_file_finish(struct live_file *live, struct recording_writer *writer, bool rotates, GError **error);
uint64_t live_file_size(const struct live_file *live, struct recording_writer *writer);
