#include "collect/store/output_file.h"

#include "base/units.h"
#include "collect/store/recording_lock.h"
#include "collect/system/descriptor.h"
#include "collect/system/moment.h"
#include "collect/system/temporary_file.h"
#include "recording/series.h"
#include "recording/sqlite/file_server.h"
#include "recording/writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* What an empty recording takes while it is open. */
#define LEAST_SPACE (128 << 10)
/* SMB does not let a file be replaced while a reader has it open. */
#define READER_PATIENCE (5 * NS_PER_SECOND)
#define READER_POLL_MS 50
#define REMEDY "; choose another place with -o"

struct output_file {
    char *path;
    char *refuge; /* where the file is while another has taken `path`, or NULL */
    char *old_path;
    char *aside_path; /* where the recording from before waits, if there was one */
    const struct invoker *owner;
    bool acts_as_owner;
    bool is_on_remote_fs;
    int file;
    bool kept;
    uint64_t
        earlier_size; /* of the earlier files, when they were last listed; UINT64_MAX to list them again */
};

static bool take_ownership(const struct output_file *output_file, int file)
{
    return invoker_give(output_file->owner, file) && recording_lock_take(file);
}

/* Root must not rename /dev/null, say. */
static bool check_replaceable(const struct output_file *output_file, GError **error)
{
    struct stat status;

    if (lstat(output_file->path, &status) != 0)
        return true;
    if (!S_ISREG(status.st_mode))
        return fail(error, DBMBPF_ERROR_FOREIGN, "cannot write %s: it is %s" REMEDY, output_file->path,
                    S_ISLNK(status.st_mode) ? "a symbolic link" : "not a regular file");
    if (recording_lock_is_held(output_file->path))
        return fail(error, DBMBPF_ERROR_SYSTEM, "cannot write %s: another dbmbpf is recording to it" REMEDY,
                    output_file->path);
    if (lstat(output_file->old_path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "cannot keep the last recording as %s: not a regular file" REMEDY, output_file->old_path);
    return true;
}

static bool fail_to_write(const char *path, int number, GError **error)
{
    return fail(error, DBMBPF_ERROR_SYSTEM, "cannot write %s: %s" REMEDY, path, g_strerror(number));
}

/* A recording from an earlier run joins a series under the time at which it ended. */
static char *name_for_old(const char *path, bool rotates)
{
    struct stat status = {0};

    if (!rotates)
        return g_strconcat(path, ".old", NULL);
    lstat(path, &status);
    return series_name(path, status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / NS_PER_US);
}

struct output_file *output_file_new(const char *path, bool rotates, const struct invoker *owner,
                                    GError **error)
{
    bool acts_as_owner = temporary_file_needs_user(path, owner);
    G_GNUC_UNUSED g_auto(FileRights) rights = file_rights_take(acts_as_owner ? owner : NULL);
    g_autofree char *given_folder = g_path_get_dirname(path);
    g_autofree char *folder = realpath(given_folder, NULL);
    g_autofree char *name = g_path_get_basename(path);

    if (!folder) {
        fail_to_write(path, errno, error);
        return NULL;
    }
    struct output_file *output_file = g_new(struct output_file, 1);
    *output_file = (struct output_file){.path = g_build_filename(folder, name, NULL),
                                        .owner = owner,
                                        .acts_as_owner = acts_as_owner,
                                        .is_on_remote_fs = file_server_holds(folder),
                                        .file = -1,
                                        .earlier_size = UINT64_MAX};
    output_file->old_path = name_for_old(output_file->path, rotates);

    int number = g_str_has_suffix(path, "/") ? EISDIR : 0;
    if (number || check_replaceable(output_file, error)) {
        number = number ? number : temporary_file_try(output_file->path, owner, LEAST_SPACE);
        if (number == 0)
            return output_file;
        fail_to_write(path, number, error);
    }
    output_file_free(output_file);
    return NULL;
}

FileRights output_file_take_rights(const struct output_file *output_file)
{
    return file_rights_take(output_file->acts_as_owner ? output_file->owner : NULL);
}

const struct invoker *output_file_owner(const struct output_file *output_file)
{
    return output_file->owner;
}

bool output_file_is_on_remote_fs(const struct output_file *output_file)
{
    return output_file->is_on_remote_fs;
}

const char *output_file_path(const struct output_file *output_file)
{
    return output_file->refuge ? output_file->refuge : output_file->path;
}

int output_file_descriptor(const struct output_file *output_file)
{
    return output_file->file;
}

bool output_file_stat(const struct output_file *output_file, struct stat *status)
{
    return fstat(output_file->file, status) == 0;
}

bool output_file_is_in_place(const struct output_file *output_file)
{
    struct stat ours;
    struct stat named;

    return output_file_stat(output_file, &ours) && lstat(output_file_path(output_file), &named) == 0 &&
           named.st_dev == ours.st_dev && named.st_ino == ours.st_ino;
}

static bool is_taken(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

/* A symbolic link that has taken its place does not count. Sets errno. */
static bool has_folder(const struct output_file *output_file)
{
    g_autofree char *folder = g_path_get_dirname(output_file->path);
    g_autofree char *real = realpath(folder, NULL);

    errno = real ? ELOOP : errno;
    return g_strcmp0(real, folder) == 0;
}

bool output_file_is_free(const struct output_file *output_file)
{
    return has_folder(output_file) && !(output_file->kept && is_taken(output_file->path));
}

static void remove_journal(const char *path)
{
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    g_autofree char *index = g_strconcat(path, "-shm", NULL);

    unlink(log);
    unlink(index);
}

bool output_file_set_aside(struct output_file *output_file, GError **error)
{
    g_autofree char *name = NULL;

    if (!check_replaceable(output_file, error))
        return false;
    if (!is_taken(output_file->path)) {
        remove_journal(output_file->path);
        return true;
    }
    int placeholder = temporary_file_create(output_file->path, &name);
    if (placeholder < 0)
        return fail_to_write(output_file->path, errno, error);
    close(placeholder);
    bool renamed = recording_rename(output_file->path, name, error);
    /* It may have failed only at the files beside it. */
    if (renamed || !is_taken(output_file->path))
        output_file->aside_path = g_steal_pointer(&name);
    else
        unlink(name);
    return renamed;
}

/* Only at the end, or the command could fail to make or remove it. Root makes nothing on a user's path. */
static void remake_folder(const struct output_file *output_file)
{
    g_autofree char *folder = g_path_get_dirname(output_file->path);
    G_GNUC_UNUSED g_auto(FileRights) rights = file_rights_take(output_file->owner);

    g_mkdir_with_parents(folder, 0777);
}

/* Sets errno. */
static bool rename_into_place(struct output_file *output_file, const char *draft, bool waits)
{
    uint64_t deadline = waits ? now_ns() + READER_PATIENCE : 0;
    const char *path = output_file_path(output_file);

    /* An open file cannot be replaced on SMB, and would linger under another name on NFS. */
    descriptor_close(&output_file->file);
    remove_journal(path);
    while (rename(draft, path) != 0) {
        int number = errno;

        if (now_ns() >= deadline) {
            output_file->file = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
            recording_lock_take(output_file->file);
            errno = number;
            return false;
        }
        sleep_ms(READER_POLL_MS);
    }
    return true;
}

static bool put_in_place(struct output_file *output_file, const char *draft, bool waits)
{
    bool is_in_place = output_file_is_in_place(output_file);

    if (output_file->refuge && (!is_in_place || !is_taken(output_file->path))) {
        descriptor_close(&output_file->file);
        if (is_in_place)
            unlink(output_file->refuge);
        g_clear_pointer(&output_file->refuge, g_free);
        is_in_place = false;
    }
    if (is_in_place || !is_taken(output_file->path))
        return rename_into_place(output_file, draft, waits);
    descriptor_close(&output_file->file);
    output_file->refuge = g_strdup(draft);
    return true;
}

bool output_file_replace(struct output_file *output_file, bool is_last,
                         bool (*fill)(const char *path, void *data, GError **error), void *data,
                         GError **error)
{
    g_autofree char *draft = NULL;

    if (is_last)
        remake_folder(output_file);
    int file = has_folder(output_file) ? temporary_file_create(output_file->path, &draft) : -1;
    if (file < 0)
        return fail_to_write(output_file->path, errno, error);

    /* A server may tell of a full disk only at the sync. */
    if ((take_ownership(output_file, file) || fail_to_write(draft, errno, error)) &&
        fill(draft, data, error) &&
        (((!output_file->is_on_remote_fs || fsync(file) == 0) && put_in_place(output_file, draft, is_last)) ||
         fail_to_write(output_file->path, errno, error))) {
        output_file->file = file;
        return true;
    }
    close(file);
    recording_remove(draft);
    return false;
}

bool output_file_check_name(const struct output_file *output_file, GError **error)
{
    return !output_file->refuge || fail(error, DBMBPF_ERROR_SYSTEM,
                                        "another file has taken the place of %s, so the recording is in %s",
                                        output_file->path, output_file->refuge);
}

bool output_file_keep(struct output_file *output_file, GError **error)
{
    g_autofree char *aside_path = g_steal_pointer(&output_file->aside_path);

    output_file->kept = true;
    return !aside_path || recording_rename(aside_path, output_file->old_path, error);
}

bool output_file_rotate(struct output_file *output_file, int64_t started_us, GError **error)
{
    g_autofree char *name = series_name(output_file->path, started_us);

    descriptor_close(&output_file->file);
    if (!recording_rename(output_file_path(output_file), name, error))
        return false;
    g_clear_pointer(&output_file->refuge, g_free);
    output_file->earlier_size = UINT64_MAX;
    return true;
}

static uint64_t size_with_journal(const char *path)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    uint64_t size = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *name = g_strconcat(path, suffixes[i], NULL);
        struct stat status;

        size += lstat(name, &status) == 0 ? (uint64_t)status.st_size : 0;
    }
    return size;
}

uint64_t output_file_size(const struct output_file *output_file)
{
    return size_with_journal(output_file->path);
}

bool output_file_prune(struct output_file *output_file, uint64_t room, GError **error)
{
    if (output_file->earlier_size <= room)
        return true;
    g_autoptr(GPtrArray) paths = series_list(output_file->path);
    guint kept = paths->len;

    for (output_file->earlier_size = 0; kept > 0; kept--) {
        uint64_t size = size_with_journal(paths->pdata[kept - 1]);

        if (size > room - output_file->earlier_size)
            break;
        output_file->earlier_size += size;
    }
    for (guint i = 0; i < kept; i++) {
        if (unlink(paths->pdata[i]) != 0 && errno != ENOENT)
            return fail_errno(error, errno, "cannot remove %s to stay within --max-size",
                              (char *)paths->pdata[i]);
        remove_journal(paths->pdata[i]);
    }
    return true;
}

void output_file_free(struct output_file *output_file)
{
    G_GNUC_UNUSED g_auto(FileRights) rights = output_file_take_rights(output_file);
    bool is_unwanted = !output_file->kept && !output_file->refuge && output_file_is_in_place(output_file);

    descriptor_close(&output_file->file);
    if (is_unwanted)
        recording_remove(output_file_path(output_file));
    if (output_file->aside_path)
        recording_rename(output_file->aside_path,
                         is_taken(output_file->path) ? output_file->old_path : output_file->path, NULL);
    g_free(output_file->path);
    g_free(output_file->refuge);
    g_free(output_file->old_path);
    g_free(output_file->aside_path);
    g_free(output_file);
}
