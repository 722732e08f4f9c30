#include "collect/store/committer.h"

#include "collect/system/descriptor.h"
#include "collect/system/moment.h"

#include <fcntl.h>
#include <stdlib.h>

/* Copying takes at most this fraction of the time. */
#define COPYING_SHARE 10
/*
 * The pause is also limited by the file's size, or one stall of a server would leave a small file stale for
 * long.
 */
#define LONGEST_PAUSE_NS_PER_BYTE 1000

enum {
    WAL,
    SHM
};

static char *side_file_path(const struct committer *committer, int side)
{
    return g_strconcat(output_name_path(committer->output_name), side == WAL ? "-wal" : "-shm", NULL);
}

/* Returns false if the side file's name no longer leads to the file that it did at the last commit. */
static bool stat_side_file(const struct committer *committer, int side, struct stat *status)
{
    g_autofree char *path = side_file_path(committer, side);

    return lstat(path, status) == 0 && status->st_dev == committer->side_files[side].st_dev &&
           status->st_ino == committer->side_files[side].st_ino;
}

static bool write_copy(const char *path, void *writer, GError **error)
{
    return recording_copy(writer, path, error);
}

struct first_copy {
    struct output_name *output_name;
    struct recording_writer *writer;
};

static bool write_first_copy(const char *path, void *data, GError **error)
{
    const struct first_copy *first = data;

    return recording_copy(first->writer, path, error) && output_name_set_aside(first->output_name, error);
}

/*
 * The empty recording is made in a nameless file, and a copy is renamed into place. So neither a reader nor a
 * kill can find a half-made file under the name.
 */
struct recording_writer *committer_open(struct committer *committer, const struct recording_info *info,
                                        GError **error)
{
    struct output_name *output_name = committer->output_name;
    bool is_free = output_name_is_free(output_name);
    g_autoptr(RecordingWriter) writer = recording_writer_open(NULL, info, error);
    struct first_copy first = {output_name, writer};

    *committer = (struct committer){.output_name = output_name,
                                    .writes_copies = !is_free || output_name_is_on_remote_fs(output_name)};
    if (!writer || (is_free && !output_name_replace(output_name, false, write_first_copy, &first, error)) ||
        (!committer->writes_copies && !recording_enter_file(writer, output_name_path(output_name), error)))
        return NULL;
    output_name_stat(output_name, &committer->file);
    for (int side = 0; !committer->writes_copies && side < COMMITTER_SIDE_FILES; side++) {
        g_autofree char *path = side_file_path(committer, side);

        lstat(path, &committer->side_files[side]);
    }
    return g_steal_pointer(&writer);
}

static void remove_own_side_files(const struct committer *committer)
{
    for (int side = 0; side < COMMITTER_SIDE_FILES; side++) {
        g_autofree char *path = side_file_path(committer, side);

        if (stat_side_file(committer, side, &(struct stat){0}))
            unlink(path);
    }
}

static bool has_shrunk(const struct committer *committer, int side)
{
    struct stat status;

    return stat_side_file(committer, side, &status) && status.st_size < committer->side_files[side].st_size;
}

/*
 * Between commits the file should not change, and if it has shrunk it is certainly damaged. But a new time or
 * a shorter -wal may come from a `touch`, or from another SQLite's checkpoint, so then the contents are
 * checked.
 */
static bool was_written_over(struct committer *committer, struct recording_writer *writer)
{
    struct stat before = committer->file;

    output_name_stat(committer->output_name, &committer->file);
    if (committer->file.st_size < before.st_size || has_shrunk(committer, SHM))
        return true;
    return (memcmp(&committer->file.st_mtim, &before.st_mtim, sizeof(before.st_mtim)) != 0 ||
            has_shrunk(committer, WAL)) &&
           !recording_is_sound(writer);
}

bool committer_check(struct committer *committer, struct recording_writer **writer, GError **error)
{
    if (!*writer || committer->writes_copies || !was_written_over(committer, *writer))
        return true;
    /*
     * The writer is leaked on purpose. Closing it would write to what is now someone else's file, or touch a
     * mapping past the file's new end.
     */
    *writer = NULL;
    remove_own_side_files(committer);
    committer->is_lost = true;
    return fail(error, DBMBPF_ERROR_DAMAGED,
                "%s was written over while it was being recorded, so the recording is lost; choose another "
                "place with -o",
                output_name_path(committer->output_name));
}

static bool change_to_copies(struct committer *committer, struct recording_writer *writer, GError **error)
{
    remove_own_side_files(committer);
    committer->writes_copies = true;
    committer->is_lost = !recording_leave_file(writer, error);
    return !committer->is_lost;
}

/*
 * If the file or a side file is no longer under its name, this commits all the same, and then changes to
 * copies.
 */
static bool commit_in_place(struct committer *committer, struct recording_writer *writer, GError **error)
{
    bool is_in_place = output_name_is_in_place(committer->output_name);

    if (!recording_commit(writer, error))
        return false;
    output_name_stat(committer->output_name, &committer->file);
    for (int side = 0; side < COMMITTER_SIDE_FILES; side++) {
        struct stat status;

        if (stat_side_file(committer, side, &status))
            committer->side_files[side] = status;
        else
            is_in_place = false;
    }
    return is_in_place || change_to_copies(committer, writer, error);
}

/*
 * A failed copy is no error yet: the nameless file still has everything, and a missing folder may come back.
 */
bool committer_commit(struct committer *committer, struct recording_writer *writer, GError **error)
{
    if (!(committer->writes_copies ? recording_commit(writer, error)
                                   : commit_in_place(committer, writer, error)))
        return false;
    uint64_t start = now_ns();

    if (committer->writes_copies && start >= committer->next_copy_ns) {
        output_name_replace(committer->output_name, false, write_copy, writer, NULL);
        committer->next_copy_ns = start + MIN(COPYING_SHARE * (now_ns() - start),
                                              LONGEST_PAUSE_NS_PER_BYTE * recording_size(writer));
    }
    return true;
}

/* Tries to save the recording in the temporary folder, and then adds to the error where it is. */
static void rescue(const struct committer *committer, struct recording_writer *writer, GError **error)
{
    g_autofree char *name = g_build_filename(g_get_tmp_dir(), "dbmbpf.data.XXXXXX", NULL);
    g_auto(Descriptor) file = mkostemp(name, O_CLOEXEC);
    g_autofree char *path = file >= 0 ? realpath(name, NULL) : NULL;

    if (path && sudo_user_give(output_name_owner(committer->output_name), file) &&
        recording_copy(writer, path, NULL))
        g_prefix_error(error, "the recording is in %s instead: ", path);
    else if (file >= 0)
        unlink(name);
}

bool committer_finish(struct committer *committer, struct recording_writer *writer, bool rotates,
                      GError **error)
{
    struct output_name *output_name = committer->output_name;

    /*
     * SQLite removes the side files by name as it finishes. The commit before that checks that they are still
     * its own.
     */
    if ((!committer->writes_copies && !commit_in_place(committer, writer, error)) ||
        !recording_finish(writer, error) ||
        (!committer->writes_copies && !output_name_is_in_place(output_name) &&
         !change_to_copies(committer, writer, error)))
        return false;
    if (committer->writes_copies && !output_name_replace(output_name, true, write_copy, writer, error)) {
        committer->is_lost = true;
        rescue(committer, writer, error);
        return false;
    }
    committer->is_lost = !rotates && !output_name_check_name(output_name, error);
    return !committer->is_lost;
}

uint64_t committer_size(const struct committer *committer, struct recording_writer *writer)
{
    return committer->writes_copies ? recording_size(writer) : output_name_size(committer->output_name);
}
