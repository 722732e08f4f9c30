#include "collect/store/output_name.h"

#include "base/units.h"
#include "collect/store/recording_lock.h"
#include "collect/system/descriptor.h"
#include "collect/system/moment.h"
#include "collect/system/temporary_file.h"
#include "recording/series.h"
#include "recording/sqlite/network_fs.h"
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

struct output_name {
    char *path;
    char *fallback_path; /* the file's temporary name while someone else's file has `path`; or NULL */
    char *old_path;      /* the name that the recording from before is to get */
    char *aside_path;    /* where that one is set aside until then, or NULL */
    const struct sudo_user *owner;
    bool acts_as_owner; /* root may not write there, but `owner` may */
    bool is_on_remote_fs;
    int file;
    bool kept; /* output_name_keep() has been called */
    /* The size of the earlier files when they were last listed, or UINT64_MAX to list them again. */
    uint64_t earlier_size;
};

static bool take_ownership(const struct output_name *output, int file)
{
    return sudo_user_give(output->owner, file) && recording_lock_take(file);
}

/* Only a regular file is ever renamed. As root, `-o /dev/null` would otherwise move the device away. */
static bool check_replaceable(const struct output_name *output, GError **error)
{
    struct stat status;

    if (lstat(output->path, &status) != 0)
        return true;
    if (!S_ISREG(status.st_mode))
        return fail(error, DBMBPF_ERROR_FOREIGN, "cannot write %s: it is %s" REMEDY, output->path,
                    S_ISLNK(status.st_mode) ? "a symbolic link" : "not a regular file");
    if (recording_lock_is_held(output->path))
        return fail(error, DBMBPF_ERROR_SYSTEM, "cannot write %s: another dbmbpf is recording to it" REMEDY,
                    output->path);
    if (lstat(output->old_path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "cannot keep the last recording as %s: not a regular file" REMEDY, output->old_path);
    return true;
}

static bool fail_to_write(const char *path, int number, GError **error)
{
    return fail(error, DBMBPF_ERROR_SYSTEM, "cannot write %s: %s" REMEDY, path, g_strerror(number));
}

/* With rotation, a recording from an earlier run joins the series under the time at which it ended. */
static char *name_for_old(const char *path, bool rotates)
{
    struct stat status = {0};

    if (!rotates)
        return g_strconcat(path, ".old", NULL);
    lstat(path, &status);
    return series_name(path, status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / NS_PER_US);
}

struct output_name *output_name_new(const char *path, bool rotates, const struct sudo_user *owner,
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
    struct output_name *output = g_new(struct output_name, 1);
    *output = (struct output_name){.path = g_build_filename(folder, name, NULL),
                                   .owner = owner,
                                   .acts_as_owner = acts_as_owner,
                                   .is_on_remote_fs = network_fs_holds(folder),
                                   .file = -1,
                                   .earlier_size = UINT64_MAX};
    output->old_path = name_for_old(output->path, rotates);

    int number = g_str_has_suffix(path, "/") ? EISDIR : 0;
    if (number || check_replaceable(output, error)) {
        number = number ? number : temporary_file_try(output->path, owner, LEAST_SPACE);
        if (number == 0)
            return output;
        fail_to_write(path, number, error);
    }
    output_name_free(output);
    return NULL;
}

FileRights output_name_take_rights(const struct output_name *output)
{
    return file_rights_take(output->acts_as_owner ? output->owner : NULL);
}

const struct sudo_user *output_name_owner(const struct output_name *output)
{
    return output->owner;
}

bool output_name_is_on_remote_fs(const struct output_name *output)
{
    return output->is_on_remote_fs;
}

const char *output_name_path(const struct output_name *output)
{
    return output->fallback_path ? output->fallback_path : output->path;
}

int output_name_descriptor(const struct output_name *output)
{
    return output->file;
}

bool output_name_stat(const struct output_name *output, struct stat *status)
{
    return fstat(output->file, status) == 0;
}

bool output_name_is_in_place(const struct output_name *output)
{
    struct stat ours;
    struct stat named;

    return output_name_stat(output, &ours) && lstat(output_name_path(output), &named) == 0 &&
           named.st_dev == ours.st_dev && named.st_ino == ours.st_ino;
}

static bool is_taken(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

/* Whether the folder still exists, and no symbolic link has taken its place. Sets errno if not. */
static bool has_folder(const struct output_name *output)
{
    g_autofree char *folder = g_path_get_dirname(output->path);
    g_autofree char *real = realpath(folder, NULL);

    errno = real ? ELOOP : errno;
    return g_strcmp0(real, folder) == 0;
}

bool output_name_is_free(const struct output_name *output)
{
    return has_folder(output) && !(output->kept && is_taken(output->path));
}

static void remove_side_files(const char *path)
{
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    g_autofree char *index = g_strconcat(path, "-shm", NULL);

    unlink(log);
    unlink(index);
}

bool output_name_set_aside(struct output_name *output, GError **error)
{
    g_autofree char *name = NULL;

    if (!check_replaceable(output, error))
        return false;
    if (!is_taken(output->path)) {
        remove_side_files(output->path);
        return true;
    }
    int placeholder = temporary_file_create(output->path, &name);
    if (placeholder < 0)
        return fail_to_write(output->path, errno, error);
    close(placeholder);
    bool renamed = recording_rename(output->path, name, error);
    /* The recording itself may have been renamed even so, if the failure was with its -wal or -shm. */
    if (renamed || !is_taken(output->path))
        output->aside_path = g_steal_pointer(&name);
    else
        unlink(name);
    return renamed;
}

/*
 * This is done only at the end, since the recorded command may want to make or remove the folder itself. It
 * always uses the user's rights, so that root creates nothing on a path that the user controls.
 */
static void remake_folder(const struct output_name *output)
{
    g_autofree char *folder = g_path_get_dirname(output->path);
    G_GNUC_UNUSED g_auto(FileRights) rights = file_rights_take(output->owner);

    g_mkdir_with_parents(folder, 0777);
}

/* On failure this sets errno, and opens and locks the old file again. */
static bool rename_into_place(struct output_name *output, const char *temporary, bool waits)
{
    uint64_t deadline = waits ? now_ns() + READER_PATIENCE : 0;
    const char *path = output_name_path(output);

    /* An open file cannot be replaced on SMB, and would linger under another name on NFS. */
    descriptor_close(&output->file);
    remove_side_files(path);
    while (rename(temporary, path) != 0) {
        int number = errno;

        if (now_ns() >= deadline) {
            output->file = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
            recording_lock_take(output->file);
            errno = number;
            return false;
        }
        sleep_ms(READER_POLL_MS);
    }
    return true;
}

/* Gives the new file the wanted name if that is free or ours, and otherwise a fallback name. */
static bool put_in_place(struct output_name *output, const char *temporary, bool waits)
{
    bool is_in_place = output_name_is_in_place(output);

    /* The fallback name is given up once it is no longer ours, or the wanted name is free again. */
    if (output->fallback_path && (!is_in_place || !is_taken(output->path))) {
        descriptor_close(&output->file);
        if (is_in_place)
            unlink(output->fallback_path);
        g_clear_pointer(&output->fallback_path, g_free);
        is_in_place = false;
    }
    if (is_in_place || !is_taken(output->path))
        return rename_into_place(output, temporary, waits);
    descriptor_close(&output->file);
    output->fallback_path = g_strdup(temporary);
    return true;
}

bool output_name_replace(struct output_name *output, bool is_last,
                         bool (*fill)(const char *path, void *data, GError **error), void *data,
                         GError **error)
{
    g_autofree char *temporary = NULL;

    if (is_last)
        remake_folder(output);
    int file = has_folder(output) ? temporary_file_create(output->path, &temporary) : -1;
    if (file < 0)
        return fail_to_write(output->path, errno, error);

    /* A file server may report a full disk only at fsync(). */
    if ((take_ownership(output, file) || fail_to_write(temporary, errno, error)) &&
        fill(temporary, data, error) &&
        (((!output->is_on_remote_fs || fsync(file) == 0) && put_in_place(output, temporary, is_last)) ||
         fail_to_write(output->path, errno, error))) {
        output->file = file;
        return true;
    }
    close(file);
    recording_remove(temporary);
    return false;
}

bool output_name_check_name(const struct output_name *output, GError **error)
{
    return !output->fallback_path || fail(error, DBMBPF_ERROR_SYSTEM,
                                          "another file has taken the place of %s, so the recording is in %s",
                                          output->path, output->fallback_path);
}

bool output_name_keep(struct output_name *output, GError **error)
{
    g_autofree char *aside_path = g_steal_pointer(&output->aside_path);

    output->kept = true;
    return !aside_path || recording_rename(aside_path, output->old_path, error);
}

bool output_name_rotate(struct output_name *output, int64_t started_us, GError **error)
{
    g_autofree char *name = series_name(output->path, started_us);

    descriptor_close(&output->file);
    if (!recording_rename(output_name_path(output), name, error))
        return false;
    g_clear_pointer(&output->fallback_path, g_free);
    output->earlier_size = UINT64_MAX;
    return true;
}

static uint64_t size_with_side_files(const char *path)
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

uint64_t output_name_size(const struct output_name *output)
{
    return size_with_side_files(output->path);
}

bool output_name_prune(struct output_name *output, uint64_t room, GError **error)
{
    if (output->earlier_size <= room)
        return true;
    g_autoptr(GPtrArray) paths = series_list(output->path);
    guint kept = paths->len;

    for (output->earlier_size = 0; kept > 0; kept--) {
        uint64_t size = size_with_side_files(paths->pdata[kept - 1]);

        if (size > room - output->earlier_size)
            break;
        output->earlier_size += size;
    }
    for (guint i = 0; i < kept; i++) {
        if (unlink(paths->pdata[i]) != 0 && errno != ENOENT)
            return fail_errno(error, errno, "cannot remove %s to stay within --max-size",
                              (char *)paths->pdata[i]);
        remove_side_files(paths->pdata[i]);
    }
    return true;
}

void output_name_free(struct output_name *output)
{
    G_GNUC_UNUSED g_auto(FileRights) rights = output_name_take_rights(output);
    bool is_unwanted = !output->kept && !output->fallback_path && output_name_is_in_place(output);

    descriptor_close(&output->file);
    if (is_unwanted)
        recording_remove(output_name_path(output));
    if (output->aside_path)
        recording_rename(output->aside_path, is_taken(output->path) ? output->old_path : output->path, NULL);
    g_free(output->path);
    g_free(output->fallback_path);
    g_free(output->old_path);
    g_free(output->aside_path);
    g_free(output);
}
