#include "collect/served.h"

#include "collect/errand.h"
#include "collect/moment.h"
#include "elf/debug_file.h"
#include "elf/image.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#define MAX_COPIED_BYTES (UINT64_C(1) << 30)
#define COPY_STEP (64 << 10)
/* A file system that has not answered is not asked again for this long. */
#define RETRY_AFTER (60 * NS_PER_SECOND)

static GHashTable *silent_until; /* by device */
static uint64_t copied_bytes;

/* fstatfs() would ask the server. Of the file systems without a disk, these two are in sysfs by number. */
bool served_is(int fd)
{
    dev_t device = descriptor_device(fd);
    g_autofree char *path = g_strdup_printf("/sys/class/bdi/0:%u", minor(device));

    return device && major(device) == 0 && access(path, F_OK) == 0;
}

static int ask(const struct errand *errand)
{
    void *device = GSIZE_TO_POINTER(descriptor_device(errand->fd));

    if (!silent_until)
        silent_until = g_hash_table_new(NULL, NULL);
    errno = ETIMEDOUT;
    if (now_ns() < GPOINTER_TO_SIZE(g_hash_table_lookup(silent_until, device)))
        return -1;
    int result = errand_run(errand);
    if (result < 0 && errno == ETIMEDOUT) {
        g_hash_table_insert(silent_until, device, GSIZE_TO_POINTER(now_ns() + RETRY_AFTER));
        errno = ETIMEDOUT;
    }
    return result;
}

static int copy(const struct errand *errand)
{
    int file = descriptor_reopen(errand->fd, O_RDONLY);
    int memory = file >= 0 ? memfd_create("copy", 0) : -1;
    uint64_t total = copied_bytes;
    char buffer[COPY_STEP];

    for (ssize_t size; memory >= 0 && (size = read(file, buffer, sizeof(buffer))) != 0;) {
        errno = size < 0 ? errno : EFBIG;
        if (size < 0 || (total += (uint64_t)size) > MAX_COPIED_BYTES ||
            write(memory, buffer, (size_t)size) != size)
            return -1;
        errand_progress();
    }
    return memory;
}

int served_reopen(int handle)
{
    if (!served_is(handle))
        return descriptor_reopen(handle, O_RDONLY);
    g_auto(Descriptor) memory = ask(&(struct errand){.job = copy, .fd = handle});
    int fd = memory >= 0 ? descriptor_reopen(memory, O_RDONLY) : -1;

    if (fd >= 0)
        copied_bytes += (uint64_t)lseek(fd, 0, SEEK_END);
    return fd;
}

static int open_if_annotated(const struct errand *errand)
{
    g_auto(Descriptor) file = descriptor_reopen(errand->fd, O_RDONLY);

    if (file < 0)
        return -1;
    bool has_notes = image_has_notes(file);
    errno = ENOEXEC;
    return has_notes ? g_steal_fd(&file) : -1;
}

int served_has_notes(int handle)
{
    struct errand errand = {.job = open_if_annotated, .fd = handle};
    g_auto(Descriptor) file = served_is(handle) ? ask(&errand) : open_if_annotated(&errand);

    return file >= 0 ? 1 : errno == ENOEXEC ? 0 : -1;
}

static int look_up(const struct errand *errand)
{
    return debug_file_look_up(errand->fd, errand->path, 0);
}

/* No server is asked while the path is in the kernel's cache, or stays on a local root's own mount. */
static int look_up_safely(int root, const char *path)
{
    int handle = debug_file_look_up(root, path, RESOLVE_CACHED);

    if (handle >= 0 || errno != EAGAIN)
        return handle;
    if (!served_is(root) &&
        ((handle = debug_file_look_up(root, path, RESOLVE_NO_XDEV)) >= 0 || errno != EXDEV))
        return handle;
    return ask(&(struct errand){.job = look_up, .fd = root, .path = path});
}

int served_open_debug(int root, const char *path)
{
    g_auto(Descriptor) handle = look_up_safely(root, path);
    struct stat status;

    return descriptor_stat(handle, &status) && debug_file_is_plain(&status) ? served_reopen(handle) : -1;
}

int served_receive(int fd)
{
    if (!served_is(fd))
        return fd;
    g_autofree char *path = descriptor_path(fd);
    /* The sender must have been able to read the file itself. */
    int flags = fcntl(fd, F_GETFL);
    int handle = flags & O_PATH || (flags & O_ACCMODE) != O_RDONLY ? -1 : open(path, O_PATH | O_CLOEXEC);

    errand_close(fd);
    return handle;
}

const char *served_strerror(int number)
{
    switch (number) {
    case ETIMEDOUT:
        return "its file system does not answer";
    case EWOULDBLOCK:
        return "another process holds a lease on it";
    case EFBIG:
        return "there is no room to copy it from FUSE or NFS into memory";
    default:
        return g_strerror(number);
    }
}
