#include "collect/store/destination.h"

#include "base/units.h"
#include "collect/system/descriptor.h"
#include "collect/system/moment.h"
#include "recording/file_server.h"
#include "recording/series.h"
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

struct destination {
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

/* On SMB a lock keeps out reads and writes. This byte is in the page that SQLite reserves for locks, past its
 * own. */
static const struct flock in_use = {.l_type = F_WRLCK, .l_start = 0x40000200, .l_len = 1};

/* Beside `path`. Returns the descriptor, or -1 with errno set. */
static int make_temporary(const char *path, char **name)
{
    *name = g_strconcat(path, ".XXXXXX", NULL);
    return mkostemp(*name, O_CLOEXEC);
}

/* Returns an errno value. */
static int try_writing_beside(const char *path, const struct invoker *owner, off_t size)
{
    g_autofree char *name = NULL;
    int file = make_temporary(path, &name);

    if (file < 0)
        return errno;
    int number = owner && !invoker_give(owner, file) ? errno : 0;

    if (!number && size)
        number = posix_fallocate(file, 0, size);
    close(file);
    unlink(name);
    return number;
}

/* A file server may take root for nobody, and still let the user of sudo in. */
static bool needs_owners_rights(const char *path, const struct invoker *owner)
{
    int number = owner->through_sudo ? try_writing_beside(path, owner, 0) : 0;

    return number == EACCES || number == EPERM;
}

/* A file system without locks only loses the guard against a second collector. */
static bool take_ownership(const struct destination *destination, int file)
{
    return invoker_give(destination->owner, file) &&
           (fcntl(file, F_OFD_SETLK, &in_use) == 0 || errno != EAGAIN);
}

bool is_being_recorded(const char *path)
{
    g_auto(Descriptor) file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct flock lock = in_use;

    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool destination_claim(const char *path, int *file)
{
    g_autofree char *real = realpath(path, NULL);

    *file = real ? open(real, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    return *file < 0 || fcntl(*file, F_OFD_SETLK, &in_use) == 0 || errno != EAGAIN;
}

/* Root must not rename /dev/null, say. */
static bool check_replaceable(const struct destination *destination, GError **error)
{
    struct stat status;

    if (lstat(destination->path, &status) != 0)
        return true;
    if (!S_ISREG(status.st_mode))
        return fail(error, DBMBPF_ERROR_FOREIGN, "cannot write %s: it is %s" REMEDY, destination->path,
                    S_ISLNK(status.st_mode) ? "a symbolic link" : "not a regular file");
    if (is_being_recorded(destination->path))
        return fail(error, DBMBPF_ERROR_SYSTEM, "cannot write %s: another dbmbpf is recording to it" REMEDY,
                    destination->path);
    if (lstat(destination->old_path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "cannot keep the last recording as %s: not a regular file" REMEDY, destination->old_path);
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

struct destination *destination_new(const char *path, bool rotates, const struct invoker *owner,
                                    GError **error)
{
    bool acts_as_owner = needs_owners_rights(path, owner);
    G_GNUC_UNUSED g_auto(FileRights) rights = file_rights_take(acts_as_owner ? owner : NULL);
    g_autofree char *given_folder = g_path_get_dirname(path);
    g_autofree char *folder = realpath(given_folder, NULL);
    g_autofree char *name = g_path_get_basename(path);

    if (!folder) {
        fail_to_write(path, errno, error);
        return NULL;
    }
    struct destination *destination = g_new(struct destination, 1);
    *destination = (struct destination){.path = g_build_filename(folder, name, NULL),
                                        .owner = owner,
                                        .acts_as_owner = acts_as_owner,
                                        .is_on_remote_fs = file_server_holds(folder),
                                        .file = -1,
                                        .earlier_size = UINT64_MAX};
    destination->old_path = name_for_old(destination->path, rotates);

    int number = g_str_has_suffix(path, "/") ? EISDIR : 0;
    if (number || check_replaceable(destination, error)) {
        number = number ? number : try_writing_beside(destination->path, owner, LEAST_SPACE);
        if (number == 0)
            return destination;
        fail_to_write(path, number, error);
    }
    destination_free(destination);
    return NULL;
}

FileRights destination_take_rights(const struct destination *destination)
{
    return file_rights_take(destination->acts_as_owner ? destination->owner : NULL);
}

const struct invoker *destination_owner(const struct destination *destination)
{
    return destination->owner;
}

bool destination_is_on_remote_fs(const struct destination *destination)
{
    return destination->is_on_remote_fs;
}

const char *destination_path(const struct destination *destination)
{
    return destination->refuge ? destination->refuge : destination->path;
}

int destination_file(const struct destination *destination)
{
    return destination->file;
}

bool destination_stat(const struct destination *destination, struct stat *status)
{
    return fstat(destination->file, status) == 0;
}

bool destination_is_in_place(const struct destination *destination)
{
    struct stat ours;
    struct stat named;

    return destination_stat(destination, &ours) && lstat(destination_path(destination), &named) == 0 &&
           named.st_dev == ours.st_dev && named.st_ino == ours.st_ino;
}

static bool is_taken(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

/* A symbolic link that has taken its place does not count. Sets errno. */
static bool has_folder(const struct destination *destination)
{
    g_autofree char *folder = g_path_get_dirname(destination->path);
    g_autofree char *real = realpath(folder, NULL);

    errno = real ? ELOOP : errno;
    return g_strcmp0(real, folder) == 0;
}

bool destination_is_free(const struct destination *destination)
{
    return has_folder(destination) && !(destination->kept && is_taken(destination->path));
}

static void remove_journal(const char *path)
{
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    g_autofree char *index = g_strconcat(path, "-shm", NULL);

    unlink(log);
    unlink(index);
}

bool destination_set_aside(struct destination *destination, GError **error)
{
    g_autofree char *name = NULL;

    if (!check_replaceable(destination, error))
        return false;
    if (!is_taken(destination->path)) {
        remove_journal(destination->path);
        return true;
    }
    int placeholder = make_temporary(destination->path, &name);
    if (placeholder < 0)
        return fail_to_write(destination->path, errno, error);
    close(placeholder);
    bool renamed = recording_rename(destination->path, name, error);
    /* It may have failed only at the files beside it. */
    if (renamed || !is_taken(destination->path))
        destination->aside_path = g_steal_pointer(&name);
    else
        unlink(name);
    return renamed;
}

/* Only at the end, or the command could fail to make or remove it. Root makes nothing on a user's path. */
static void remake_folder(const struct destination *destination)
{
    g_autofree char *folder = g_path_get_dirname(destination->path);
    G_GNUC_UNUSED g_auto(FileRights) rights = file_rights_take(destination->owner);

    g_mkdir_with_parents(folder, 0777);
}

/* Sets errno. */
static bool rename_into_place(struct destination *destination, const char *draft, bool waits)
{
    uint64_t deadline = waits ? now_ns() + READER_PATIENCE : 0;
    const char *path = destination_path(destination);

    /* An open file cannot be replaced on SMB, and would linger under another name on NFS. */
    descriptor_close(&destination->file);
    remove_journal(path);
    while (rename(draft, path) != 0) {
        int number = errno;

        if (now_ns() >= deadline) {
            destination->file = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
            fcntl(destination->file, F_OFD_SETLK, &in_use);
            errno = number;
            return false;
        }
        sleep_ms(READER_POLL_MS);
    }
    return true;
}

static bool put_in_place(struct destination *destination, const char *draft, bool waits)
{
    bool is_in_place = destination_is_in_place(destination);

    if (destination->refuge && (!is_in_place || !is_taken(destination->path))) {
        descriptor_close(&destination->file);
        if (is_in_place)
            unlink(destination->refuge);
        g_clear_pointer(&destination->refuge, g_free);
        is_in_place = false;
    }
    if (is_in_place || !is_taken(destination->path))
        return rename_into_place(destination, draft, waits);
    descriptor_close(&destination->file);
    destination->refuge = g_strdup(draft);
    return true;
}

bool destination_replace(struct destination *destination, bool is_last,
                         bool (*fill)(const char *path, void *data, GError **error), void *data,
                         GError **error)
{
    g_autofree char *draft = NULL;

    if (is_last)
        remake_folder(destination);
    int file = has_folder(destination) ? make_temporary(destination->path, &draft) : -1;
    if (file < 0)
        return fail_to_write(destination->path, errno, error);

    /* A server may tell of a full disk only at the sync. */
    if ((take_ownership(destination, file) || fail_to_write(draft, errno, error)) &&
        fill(draft, data, error) &&
        (((!destination->is_on_remote_fs || fsync(file) == 0) && put_in_place(destination, draft, is_last)) ||
         fail_to_write(destination->path, errno, error))) {
        destination->file = file;
        return true;
    }
    close(file);
    recording_remove(draft);
    return false;
}

bool destination_check_name(const struct destination *destination, GError **error)
{
    return !destination->refuge || fail(error, DBMBPF_ERROR_SYSTEM,
                                        "another file has taken the place of %s, so the recording is in %s",
                                        destination->path, destination->refuge);
}

bool destination_keep(struct destination *destination, GError **error)
{
    g_autofree char *aside_path = g_steal_pointer(&destination->aside_path);

    destination->kept = true;
    return !aside_path || recording_rename(aside_path, destination->old_path, error);
}

bool destination_rotate(struct destination *destination, int64_t started_us, GError **error)
{
    g_autofree char *name = series_name(destination->path, started_us);

    descriptor_close(&destination->file);
    if (!recording_rename(destination_path(destination), name, error))
        return false;
    g_clear_pointer(&destination->refuge, g_free);
    destination->earlier_size = UINT64_MAX;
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

uint64_t destination_size(const struct destination *destination)
{
    return size_with_journal(destination->path);
}

bool destination_prune(struct destination *destination, uint64_t room, GError **error)
{
    if (destination->earlier_size <= room)
        return true;
    g_autoptr(GPtrArray) paths = series_list(destination->path);
    guint kept = paths->len;

    for (destination->earlier_size = 0; kept > 0; kept--) {
        uint64_t size = size_with_journal(paths->pdata[kept - 1]);

        if (size > room - destination->earlier_size)
            break;
        destination->earlier_size += size;
    }
    for (guint i = 0; i < kept; i++) {
        if (unlink(paths->pdata[i]) != 0 && errno != ENOENT)
            return fail_errno(error, errno, "cannot remove %s to stay within --max-size",
                              (char *)paths->pdata[i]);
        remove_journal(paths->pdata[i]);
    }
    return true;
}

void destination_free(struct destination *destination)
{
    G_GNUC_UNUSED g_auto(FileRights) rights = destination_take_rights(destination);
    bool is_unwanted = !destination->kept && !destination->refuge && destination_is_in_place(destination);

    descriptor_close(&destination->file);
    if (is_unwanted)
        recording_remove(destination_path(destination));
    if (destination->aside_path)
        recording_rename(destination->aside_path,
                         is_taken(destination->path) ? destination->old_path : destination->path, NULL);
    g_free(destination->path);
    g_free(destination->refuge);
    g_free(destination->old_path);
    g_free(destination->aside_path);
    g_free(destination);
}

bool ready_file_prepare(const char *path, GError **error)
{
    g_autoptr(Invoker) owner = invoker_find(NULL);
    G_GNUC_UNUSED g_auto(FileRights) rights =
        file_rights_take(owner && needs_owners_rights(path, owner) ? owner : NULL);
    struct stat status;
    bool exists = lstat(path, &status) == 0;

    if (exists && (!S_ISREG(status.st_mode) || status.st_size > 0))
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "%s exists and is not an empty file; remove it, or give --ready-file another path", path);
    int number = exists && unlink(path) != 0 ? errno : try_writing_beside(path, NULL, 0);
    return number == 0 ||
           fail(error, DBMBPF_ERROR_SYSTEM, "cannot create %s: %s; give --ready-file another path", path,
                g_strerror(number));
}

bool ready_file_create(const char *path, const struct invoker *owner, GError **error)
{
    G_GNUC_UNUSED g_auto(FileRights) rights =
        file_rights_take(needs_owners_rights(path, owner) ? owner : NULL);
    g_auto(Descriptor) file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

    return (file >= 0 && invoker_give(owner, file)) || fail_errno(error, errno, "cannot create %s", path);
}
