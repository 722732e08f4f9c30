/*
 * Gets each commit of the recording into the output file, whatever happens to that file meanwhile.
 *
 * Usually SQLite writes the file in place. That does not work on a file server
 * (recording/sqlite/network_fs.h). Nor does it once someone has removed, renamed or replaced the file, its
 * folder, or the *side files* that SQLite keeps beside it, PATH-wal and PATH-shm. A recorded command such as
 * `make clean` may well do that. The writer then goes on in a nameless local file, and from time to time a
 * whole copy of that is renamed into place.
 */
#pragma once

#include "collect/store/output_name.h"
#include "recording/writer.h"

#include <sys/stat.h>

#define COMMITTER_SIDE_FILES 2

struct committer {
    struct output_name *output_name;
    bool writes_copies; /* the writer is in a nameless file */
    uint64_t next_copy_ns;
    bool is_lost; /* the output file does not hold the recording, and an error has said so */
    /* As the last commit left them: */
    struct stat file;
    struct stat side_files[COMMITTER_SIDE_FILES];
};

/* Starts a new file. Only the committer's `output_name` needs to be set. The caller frees the writer. */
struct recording_writer *committer_open(struct committer *committer, const struct recording_info *info,
                                        GError **error);
/* Call before each use of the writer. If the file was written over, this fails and clears `*writer`. */
bool committer_check(struct committer *committer, struct recording_writer **writer, GError **error);
bool committer_commit(struct committer *committer, struct recording_writer *writer, GError **error);
/*
 * The last commit of a file. If another file has taken its name, this fails and says where the recording is.
 * That is no failure if it `rotates`, since the file is then about to be renamed anyway.
 */
bool committer_finish(struct committer *committer, struct recording_writer *writer, bool rotates,
                      GError **error);
/* The bytes that the file takes on the disk, or will take once it is copied. */
uint64_t committer_size(const struct committer *committer, struct recording_writer *writer);
