#include "collect/workers/remote_fs.h"

#include "collect/system/locked.h"
#include "collect/system/moment.h"
#include "collect/workers/worker.h"
#include "collect/workers/worker_server.h"
#include "elf/debug_file.h"
#include "elf/image.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

/* This limits all copies together. */
#define MAX_COPIED_BYTES (UINT64_C(1) << 30)
#define COPY_STEP (64 << 10)
#define SILENT_SECONDS 2
#define LONGEST_SECONDS 20
/* A file system that has not answered is not asked again for this long. */
#define RETRY_AFTER (60 * NS_PER_SECOND)

static GMutex lock;              /* guards the next two */
static GHashTable *silent_until; /* for each device that did not answer: when to try it again */
static uint64_t copied_bytes;

/*
 * fstatfs() would ask the server, so this uses sysfs. File systems without a disk have the major number 0,
 * and of those, FUSE and NFS are listed there under their device numbers.
 */
bool remote_fs_holds(int fd)
{
    dev_t device = descriptor_device(fd);
    g_autofree char *path = g_strdup_printf("/sys/class/bdi/0:%u", minor(device));

    return device && major(device) == 0 && access(path, F_OK) == 0;
}

/* Ends a job: sends the descriptor, or if that is -1, gives errno as the output. */
static bool reply_with_file(int fd, GByteArray *output)
{
    if (fd >= 0)
        worker_give_file(fd);
    else
        g_byte_array_append(output, (const guint8 *)&errno, sizeof(errno));
    return true;
}

/* Returns whether the device is not to be asked at present. `fell_silent` starts such a time. */
static bool is_silent(dev_t device, bool fell_silent)
{
    LOCKED(&lock);

    if (!silent_until)
        silent_until = g_hash_table_new(NULL, NULL);
    if (fell_silent)
        g_hash_table_insert(silent_until, GSIZE_TO_POINTER(device), GSIZE_TO_POINTER(now_ns() + RETRY_AFTER));
    return now_ns() < GPOINTER_TO_SIZE(g_hash_table_lookup(silent_until, GSIZE_TO_POINTER(device)));
}

/* Sets errno to what a NULL result means. */
static GBytes *run_unless_silent(const struct worker_job *job, int *fd)
{
    dev_t device = descriptor_device(job->files[0]);
    g_autoptr(GError) error = NULL;
    GBytes *output = is_silent(device, false) ? NULL : worker_run(job, -1, fd, &error);

    errno = is_silent(device, g_error_matches(error, DBMBPF_ERROR, DBMBPF_ERROR_LIMIT)) ? ETIMEDOUT : ECHILD;
    return output;
}

/* Adds to the bytes that have been copied, and returns the room that is left. */
static uint64_t charge_copy(uint64_t bytes)
{
    LOCKED(&lock);

    copied_bytes += bytes;
    return MAX_COPIED_BYTES - MIN(copied_bytes, MAX_COPIED_BYTES);
}

/* Runs a job that ends in reply_with_file(), and returns its descriptor, or -1 with errno set. */
static int run_for_file(struct worker_job *job)
{
    int fd = -1;

    job->file_count = 1;
    job->keeps_privileges = true;
    job->limits = (struct worker_limits){
        .seconds = LONGEST_SECONDS, .silent_seconds = SILENT_SECONDS, .output = sizeof(errno)};
    g_autoptr(GBytes) output = run_unless_silent(job, &fd);
    if (output && g_bytes_get_size(output) == sizeof(errno))
        errno = *(const int *)g_bytes_get_data(output, NULL);
    return fd;
}

int remote_fs_copy(int file, uint64_t room)
{
    int memory = memfd_create("copy", 0);
    uint64_t total = 0;
    char buffer[COPY_STEP];

    for (ssize_t size; memory >= 0 && (size = read(file, buffer, sizeof(buffer))) != 0;) {
        errno = size < 0 ? errno : EFBIG;
        if (size < 0 || (total += (uint64_t)size) > room || write(memory, buffer, (size_t)size) != size)
            return -1;
        worker_progress();
    }
    return memory;
}

/* The job's `number` is the room that is left for copies. */
static bool copy_job(const struct worker_job *job, GByteArray *output, GError **error G_GNUC_UNUSED)
{
    int file = descriptor_reopen(job->files[0], O_RDONLY);

    return reply_with_file(file >= 0 ? remote_fs_copy(file, job->number) : -1, output);
}

int remote_fs_reopen(int handle)
{
    if (!remote_fs_holds(handle))
        return descriptor_reopen(handle, O_RDONLY);
    g_auto(Descriptor) memory =
        run_for_file(&(struct worker_job){.run = copy_job, .files = {handle}, .number = charge_copy(0)});
    int fd = memory >= 0 ? descriptor_reopen(memory, O_RDONLY) : -1;

    if (fd >= 0)
        charge_copy((uint64_t)lseek(fd, 0, SEEK_END));
    return fd;
}

/* The file is parsed only once the worker has opened it and given up its privileges. */
static bool find_notes_job(const struct worker_job *job, GByteArray *output, GError **error)
{
    int file = descriptor_reopen(job->files[0], O_RDONLY);
    struct worker_limits limits = worker_limits_quick();

    if (file >= 0 && !worker_confine(&limits, error))
        return false;
    if (file >= 0)
        errno = image_has_notes(file) ? 0 : ENOEXEC;
    return reply_with_file(-1, output);
}

int remote_fs_has_notes(int handle)
{
    if (remote_fs_holds(handle)) {
        run_for_file(&(struct worker_job){.run = find_notes_job, .files = {handle}});
        return errno == 0 ? 1 : errno == ENOEXEC ? 0 : -1;
    }
    g_auto(Descriptor) file = descriptor_reopen(handle, O_RDONLY);
    /*
     * This is the only parsing that the collector does itself: the program headers, and a page of each note
     * segment. A worker for each library of each process would make an attach take seconds.
     */
    return file >= 0 ? image_has_notes(file) : -1;
}

static bool look_up_job(const struct worker_job *job, GByteArray *output, GError **error G_GNUC_UNUSED)
{
    return reply_with_file(debug_file_look_up(job->files[0], job->text, 0), output);
}

/*
 * A lookup cannot reach a server if the whole path is in the kernel's cache, or if it stays on the mount of a
 * local root. Any other lookup is left to a worker.
 */
static int look_up_safely(int root, const char *path)
{
    int handle = debug_file_look_up(root, path, RESOLVE_CACHED);

    if (handle >= 0 || errno != EAGAIN)
        return handle;
    if (!remote_fs_holds(root) &&
        ((handle = debug_file_look_up(root, path, RESOLVE_NO_XDEV)) >= 0 || errno != EXDEV))
        return handle;
    struct worker_job job = {.run = look_up_job, .files = {root}};
    g_strlcpy(job.text, path, sizeof(job.text));
    return run_for_file(&job);
}

int remote_fs_open_debug(int root, const char *path)
{
    g_auto(Descriptor) handle = look_up_safely(root, path);
    struct stat status;

    return descriptor_stat(handle, &status) && debug_file_is_plain(&status) ? remote_fs_reopen(handle) : -1;
}

/*
 * Reaps this child and earlier ones, as far as they have ended. It never waits, since a child that is stuck
 * in the kernel outlives even SIGKILL.
 */
static void reap(pid_t child)
{
    static GArray *unreaped;

    if (!unreaped)
        unreaped = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_array_append_val(unreaped, child);
    for (guint i = unreaped->len; i-- > 0;) {
        if (waitpid(g_array_index(unreaped, pid_t, i), NULL, WNOHANG | __WALL) != 0)
            g_array_remove_index_fast(unreaped, i);
    }
}

/*
 * Closes a remote file without the risk of blocking. A worker cannot do that, as it has its own table of
 * descriptors. This child shares ours. The kernel removes `fd` from the table before it tells the file
 * system, so we wait only for the removal, and it is the child that may block.
 */
static void close_in_child(int fd)
{
    dev_t device = descriptor_device(fd);
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES, NULL, NULL, NULL, 0);

    if (child <= 0)
        close(fd);
    if (child == 0)
        _exit(0);
    if (child < 0)
        return;
    for (uint64_t deadline = now_ns() + SILENT_SECONDS * NS_PER_SECOND;
         descriptor_device(fd) == device && now_ns() < deadline;)
        g_usleep(100);
    reap(child);
}

int remote_fs_receive(int fd)
{
    if (!remote_fs_holds(fd))
        return fd;
    g_autofree char *path = descriptor_path(fd);
    /*
     * A handle can be reopened with our rights, so it is made only if the sender had the file open for
     * reading.
     */
    int flags = fcntl(fd, F_GETFL);
    int handle = flags & O_PATH || (flags & O_ACCMODE) != O_RDONLY ? -1 : open(path, O_PATH | O_CLOEXEC);

    close_in_child(fd);
    return handle;
}

const char *remote_fs_strerror(int number)
{
    switch (number) {
    case ETIMEDOUT:
        return "its file system does not answer";
    case EWOULDBLOCK:
        return "another process holds a lease on it";
    case ECHILD:
        return "the process that was to read it failed";
    case EFBIG:
        return "there is no room to copy it from FUSE or NFS into memory";
    default:
        return g_strerror(number);
    }
}
