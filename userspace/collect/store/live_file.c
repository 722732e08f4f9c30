#include "collect/store/live_file.h"

#include "collect/system/descriptor.h"
#include "collect/system/moment.h"

#include <fcntl.h>
#include <stdlib.h>

/* Copying takes at most one part in so many of the time. */
#define COPYING_SHARE 10
/* But a server that stalls once must not leave a small file out of date for long. */
#define LONGEST_PAUSE_NS_PER_BYTE 1000

enum {
    WAL,
    SHM
};

static char *log_path(const struct live_file *live, int log)
{
    return g_strconcat(output_file_path(live->output_file), log == WAL ? "-wal" : "-shm", NULL);
}

/* False if the name no longer leads to the file that it did at the last commit. */
static bool stat_log(const struct live_file *live, int log, struct stat *status)
{
    g_autofree char *path = log_path(live, log);

    return lstat(path, status) == 0 && status->st_dev == live->logs[log].st_dev &&
           status->st_ino == live->logs[log].st_ino;
}

static bool write_copy(const char *path, void *writer, GError **error)
{
    return recording_copy(writer, path, error);
}

struct first_copy {
    struct output_file *output_file;
    struct recording_writer *writer;
};

static bool write_first_copy(const char *path, void *data, GError **error)
{
    const struct first_copy *first = data;

    return recording_copy(first->writer, path, error) && output_file_set_aside(first->output_file, error);
}

/* The name never leads to a file that is half made, which a reader or a kill could meet. */
struct recording_writer *live_file_open(struct live_file *live, const struct recording_info *info,
                                        GError **error)
{
    struct output_file *output_file = live->output_file;
    bool is_free = output_file_is_free(output_file);
    g_autoptr(RecordingWriter) writer = recording_writer_open(NULL, info, error);
    struct first_copy first = {output_file, writer};

    *live = (struct live_file){.output_file = output_file,
                               .is_copied = !is_free || output_file_is_on_remote_fs(output_file)};
    if (!writer || (is_free && !output_file_replace(output_file, false, write_first_copy, &first, error)) ||
        (!live->is_copied && !recording_enter_file(writer, output_file_path(output_file), error)))
        return NULL;
    output_file_stat(output_file, &live->file);
    for (int log = 0; !live->is_copied && log < LIVE_FILE_LOGS; log++) {
        g_autofree char *path = log_path(live, log);

        lstat(path, &live->logs[log]);
    }
    return g_steal_pointer(&writer);
}

static void remove_own_logs(const struct live_file *live)
{
    for (int log = 0; log < LIVE_FILE_LOGS; log++) {
        g_autofree char *path = log_path(live, log);

        if (stat_log(live, log, &(struct stat){0}))
            unlink(path);
    }
}

static bool has_shrunk(const struct live_file *live, int log)
{
    struct stat status;

    return stat_log(live, log, &status) && status.st_size < live->logs[log].st_size;
}

/* Only a commit changes the file. But a change may also be a touch, or another SQLite's checkpoint. */
static bool was_written_over(struct live_file *live, struct recording_writer *writer)
{
    struct stat before = live->file;

    output_file_stat(live->output_file, &live->file);
    if (live->file.st_size < before.st_size || has_shrunk(live, SHM))
        return true;
    return (memcmp(&live->file.st_mtim, &before.st_mtim, sizeof(before.st_mtim)) != 0 ||
            has_shrunk(live, WAL)) &&
           !recording_is_sound(writer);
}

bool live_file_check(struct live_file *live, struct recording_writer **writer, GError **error)
{
    if (!*writer || live->is_copied || !was_written_over(live, *writer))
        return true;
    /* It is never closed: that would write to what is now another's file, or touch a mapping that has shrunk.
     */
    *writer = NULL;
    remove_own_logs(live);
    live->is_lost = true;
    return fail(error, DBMBPF_ERROR_DAMAGED,
                "%s was written over while it was being recorded, so the recording is lost; choose another "
                "place with -o",
                output_file_path(live->output_file));
}

static bool leave_file(struct live_file *live, struct recording_writer *writer, GError **error)
{
    remove_own_logs(live);
    live->is_copied = true;
    live->is_lost = !recording_leave_file(writer, error);
    return !live->is_lost;
}

static bool commit_in_place(struct live_file *live, struct recording_writer *writer, GError **error)
{
    bool is_in_place = output_file_is_in_place(live->output_file);

    if (!recording_commit(writer, error))
        return false;
    output_file_stat(live->output_file, &live->file);
    for (int log = 0; log < LIVE_FILE_LOGS; log++) {
        struct stat status;

        if (stat_log(live, log, &status))
            live->logs[log] = status;
        else
            is_in_place = false;
    }
    return is_in_place || leave_file(live, writer, error);
}

/* A copy that fails loses nothing yet, and the folder may come back. */
bool live_file_commit(struct live_file *live, struct recording_writer *writer, GError **error)
{
    if (!(live->is_copied ? recording_commit(writer, error) : commit_in_place(live, writer, error)))
        return false;
    uint64_t start = now_ns();

    if (live->is_copied && start >= live->next_copy_ns) {
        output_file_replace(live->output_file, false, write_copy, writer, NULL);
        live->next_copy_ns = start + MIN(COPYING_SHARE * (now_ns() - start),
                                         LONGEST_PAUSE_NS_PER_BYTE * recording_size(writer));
    }
    return true;
}

/* Adds to the error where the recording is instead. */
static void rescue(const struct live_file *live, struct recording_writer *writer, GError **error)
{
    g_autofree char *name = g_build_filename(g_get_tmp_dir(), "dbmbpf.data.XXXXXX", NULL);
    g_auto(Descriptor) file = mkostemp(name, O_CLOEXEC);
    g_autofree char *path = file >= 0 ? realpath(name, NULL) : NULL;

    if (path && invoker_give(output_file_owner(live->output_file), file) &&
        recording_copy(writer, path, NULL))
        g_prefix_error(error, "the recording is in %s instead: ", path);
    else if (file >= 0)
        unlink(name);
}

bool live_file_finish(struct live_file *live, struct recording_writer *writer, bool rotates, GError **error)
{
    struct output_file *output_file = live->output_file;

    /* SQLite removes the logs by name as it finishes, so they must be known to be its own. */
    if ((!live->is_copied && !commit_in_place(live, writer, error)) || !recording_finish(writer, error) ||
        (!live->is_copied && !output_file_is_in_place(output_file) && !leave_file(live, writer, error)))
        return false;
    if (live->is_copied && !output_file_replace(output_file, true, write_copy, writer, error)) {
        live->is_lost = true;
        rescue(live, writer, error);
        return false;
    }
    live->is_lost = !rotates && !output_file_check_name(output_file, error);
    return !live->is_lost;
}

uint64_t live_file_size(const struct live_file *live, struct recording_writer *writer)
{
    return live->is_copied ? recording_size(writer) : output_file_size(live->output_file);
}
