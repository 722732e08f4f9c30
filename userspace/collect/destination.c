#include "collect/destination.h"

#include "base/units.h"
#include "collect/descriptor.h"
#include "recording/series.h"
#include "recording/writer.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

/* What an empty recording takes while it is open. */
#define LEAST_SPACE (128 << 10)
#define REMEDY "; choose another place with -o"

struct destination {
    char *path;
    char *old_path;
    char *aside_path; /* where the recording from before waits, if there was one */
    const struct invoker *owner;
    int file;
    bool kept;
    uint64_t
        earlier_size; /* of the earlier files, when they were last listed; UINT64_MAX to list them again */
};

/* SQLite locks other bytes. */
static const struct flock in_use = {.l_type = F_WRLCK, .l_len = 1};

/* Beside `path`. Returns the descriptor, or -1 with errno set. */
static int make_temporary(const char *path, char **name)
{
    *name = g_strconcat(path, ".XXXXXX", NULL);
    return mkostemp(*name, O_CLOEXEC);
}

/* Returns an errno value. */
static int try_writing_beside(const char *path, off_t size)
{
    g_autofree char *name = NULL;
    g_auto(Descriptor) file = make_temporary(path, &name);

    if (file < 0)
        return errno;
    unlink(name);
    return size ? posix_fallocate(file, 0, size) : 0;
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
    g_autofree char *given_folder = g_path_get_dirname(path);
    g_autofree char *folder = realpath(given_folder, NULL);
    g_autofree char *name = g_path_get_basename(path);

    if (!folder) {
        fail_to_write(path, errno, error);
        return NULL;
    }
    struct destination *destination = g_new(struct destination, 1);
    *destination = (struct destination){
        .path = g_build_filename(folder, name, NULL), .owner = owner, .file = -1, .earlier_size = UINT64_MAX};
    destination->old_path = name_for_old(destination->path, rotates);

    int number = g_str_has_suffix(path, "/") ? EISDIR : 0;
    if (number || check_replaceable(destination, error)) {
        number = number ? number : try_writing_beside(destination->path, LEAST_SPACE);
        if (number == 0)
            return destination;
        fail_to_write(path, number, error);
    }
    destination_free(destination);
    return NULL;
}

static void remove_journal(const char *path)
{
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    g_autofree char *index = g_strconcat(path, "-shm", NULL);

    unlink(log);
    unlink(index);
}

static bool set_aside(struct destination *destination, GError **error)
{
    g_autofree char *name = NULL;

    if (!check_replaceable(destination, error))
        return false;
    if (access(destination->path, F_OK) != 0) {
        remove_journal(destination->path);
        return true;
    }
    g_auto(Descriptor) placeholder = make_temporary(destination->path, &name);
    if (placeholder < 0)
        return fail_to_write(destination->path, errno, error);
    bool renamed = recording_rename(destination->path, name, error);
    /* It may have failed only at the files beside it. */
    if (renamed || access(destination->path, F_OK) != 0)
        destination->aside_path = g_steal_pointer(&name);
    else
        unlink(name);
    return renamed;
}

static int create_anew(const char *path, mode_t mode)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

const char *destination_create(struct destination *destination, GError **error)
{
    if (!set_aside(destination, error))
        return NULL;
    destination->file = create_anew(destination->path, 0600);
    if (destination->file < 0 || !invoker_give(destination->owner, destination->file) ||
        fcntl(destination->file, F_OFD_SETLK, &in_use) != 0) {
        fail_to_write(destination->path, errno, error);
        return NULL;
    }
    return destination->path;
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

    if (!recording_rename(destination->path, name, error))
        return false;
    descriptor_close(&destination->file);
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
    if (destination->file >= 0 && !destination->kept) {
        unlink(destination->path);
        remove_journal(destination->path);
    }
    if (destination->aside_path)
        recording_rename(destination->aside_path, destination->path, NULL);
    descriptor_close(&destination->file);
    g_free(destination->path);
    g_free(destination->old_path);
    g_free(destination->aside_path);
    g_free(destination);
}

bool ready_file_prepare(const char *path, GError **error)
{
    struct stat status;
    bool exists = lstat(path, &status) == 0;

    if (exists && (!S_ISREG(status.st_mode) || status.st_size > 0))
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "%s exists and is not an empty file; remove it, or give --ready-file another path", path);
    int number = exists && unlink(path) != 0 ? errno : try_writing_beside(path, 0);
    return number == 0 ||
           fail(error, DBMBPF_ERROR_SYSTEM, "cannot create %s: %s; give --ready-file another path", path,
                g_strerror(number));
}

bool ready_file_create(const char *path, const struct invoker *owner, GError **error)
{
    g_auto(Descriptor) file = create_anew(path, 0644);

    return (file >= 0 && invoker_give(owner, file)) || fail_errno(error, errno, "cannot create %s", path);
}
