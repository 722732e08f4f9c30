#include "collect/system/proc.h"

#include "collect/system/moment.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/sysmacros.h>

/* This is sixteen times the kernel's default limit. Any further mappings are ignored. */
#define MAX_MAPPINGS (1 << 20)

static char *read_thread_file(const struct proc *proc, pid_t tid, const char *name)
{
    g_autofree char *directory = descriptor_path(proc->directory);
    g_autofree char *path = g_strdup_printf("%s/task/%d/%s", directory, tid, name);
    char *contents = NULL;

    g_file_get_contents(path, &contents, NULL, NULL);
    return contents;
}

char *proc_thread_name(const struct proc *proc, pid_t tid)
{
    g_autofree char *path = g_strdup_printf("task/%d/comm", tid);
    g_auto(Descriptor) file = openat(proc->directory, path, O_RDONLY | O_CLOEXEC);
    char name[64];
    ssize_t length = read(file, name, sizeof(name));

    return length > 0 ? g_strchomp(g_strndup(name, (size_t)length)) : NULL;
}

bool proc_thread_status(const struct proc *proc, pid_t tid, const char *field, unsigned base, uint64_t *value)
{
    g_autofree char *status = read_thread_file(proc, tid, "status");
    g_autofree char *heading = g_strdup_printf("\n%s:\t", field);
    char *line = status ? strstr(status, heading) : NULL;

    if (!line)
        return false;
    *strchrnul(line + 1, '\n') = '\0';
    return g_ascii_string_to_unsigned(strrchr(line, '\t') + 1, base, 0, UINT64_MAX, value, NULL);
}

/* A pagemap stays tied to the address space that it was opened on, and gives nothing once that is gone. */
static bool has_address_space(int pages)
{
    uint64_t entry;

    return pread(pages, &entry, sizeof(entry), 0) == sizeof(entry);
}

/* `directory` is that of a thread. One that has ended has no link to an executable. */
static bool has_memory(int directory)
{
    char byte;

    return readlinkat(directory, "exe", &byte, 1) == 1 || errno != ENOENT;
}

/*
 * /proc/PID/task/TID lacks map_files, so this uses /proc/TID. That might belong to another process by now,
 * unless the thread is still listed as one of ours after the folder was opened.
 */
static int open_through_thread(const struct proc *proc, pid_t tid, const char *name, int flags)
{
    g_autofree char *path = g_strdup_printf("/proc/%d", tid);
    g_autofree char *listed = g_strdup_printf("task/%d", tid);
    g_auto(Descriptor) directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return faccessat(proc->directory, listed, F_OK, 0) == 0 && has_memory(directory)
               ? openat(directory, name, flags | O_CLOEXEC)
               : -1;
}

int proc_open_file(const struct proc *proc, const char *name, int flags)
{
    if (has_memory(proc->directory))
        return openat(proc->directory, name, flags | O_CLOEXEC);

    g_autoptr(GArray) threads = proc_threads(proc);
    int fd = -1;
    for (guint i = 0; fd < 0 && i < threads->len; i++)
        fd = open_through_thread(proc, g_array_index(threads, pid_t, i), name, flags);
    errno = ESRCH;
    return fd;
}

char *proc_read_file(const struct proc *proc, const char *name, size_t *size)
{
    g_auto(Descriptor) fd = proc_open_file(proc, name, O_RDONLY);
    g_autofree char *path = descriptor_path(fd);
    char *contents = NULL;

    g_file_get_contents(path, &contents, size, NULL);
    return contents;
}

static bool has_ended(int pidfd)
{
    return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, 0) > 0;
}

static bool fail_absent(pid_t pid, GError **error)
{
    return fail(error, DBMBPF_ERROR_NOT_FOUND, "no such process: PID %d is not running; see 'ps -e'", pid);
}

static bool open_handles(struct proc *proc, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d", proc->pid);
    uint64_t leader = 0;

    proc->pidfd = pidfd_open(proc->pid, 0);
    int number = errno;
    proc->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (proc->pidfd >= 0 && proc->directory < 0)
        number = errno;
    if (proc->pidfd >= 0 && proc->directory >= 0)
        return true;
    if (proc_thread_status(proc, proc->pid, "Tgid", 10, &leader) && leader != (uint64_t)proc->pid)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "%d is a thread of process %" PRIu64 "; use -p %" PRIu64
                    ", which records all its threads",
                    proc->pid, leader, leader);
    if (number == ESRCH)
        return fail_absent(proc->pid, error);
    return fail_errno(error, number, "cannot open process %d", proc->pid);
}

struct proc *proc_open(pid_t pid, GError **error)
{
    struct proc *proc = g_atomic_rc_box_new(struct proc);

    *proc = (struct proc){.pid = pid, .pidfd = -1, .directory = -1, .pages = -1};
    if (!open_handles(proc, error)) {
        proc_unref(proc);
        return NULL;
    }
    proc->pages = proc_open_file(proc, "pagemap", O_RDONLY);
    if (!has_address_space(proc->pages))
        descriptor_close(&proc->pages);
    /*
     * This comes last: if the process is still alive now, its PID was not reused, so the directory is its
     * own.
     */
    if (has_ended(proc->pidfd)) {
        fail_absent(pid, error);
        proc_unref(proc);
        return NULL;
    }
    return proc;
}

struct proc *proc_ref(struct proc *proc)
{
    return g_atomic_rc_box_acquire(proc);
}

static void close_handles(void *data)
{
    struct proc *proc = data;

    descriptor_close(&proc->pidfd);
    descriptor_close(&proc->directory);
    descriptor_close(&proc->pages);
}

void proc_unref(struct proc *proc)
{
    g_atomic_rc_box_release_full(proc, close_handles);
}

bool proc_is_gone(const struct proc *proc)
{
    return has_ended(proc->pidfd) || (proc->pages >= 0 && !has_address_space(proc->pages));
}

static bool parse_mapping(const char *line, struct mapping *mapping)
{
    char permissions[5];
    unsigned major;
    unsigned minor;

    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
    if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %lu", &mapping->start, &mapping->end,
               permissions, &mapping->offset, &major, &minor, &mapping->inode) != 7)
        return false;
    mapping->device = makedev(major, minor);
    mapping->writable = permissions[1] == 'w';
    mapping->executable = permissions[2] == 'x';
    mapping->is_vdso = !mapping->inode && g_str_has_suffix(line, " [vdso]\n");
    return true;
}

GArray *proc_mappings(const struct proc *proc)
{
    GArray *mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    int fd = proc_open_file(proc, "maps", O_RDONLY);
    g_autofree char *line = NULL;
    size_t capacity = 0;
    FILE *stream = fd >= 0 ? fdopen(fd, "r") : NULL;

    if (!stream)
        return mappings;
    for (int lines = 0; lines < MAX_MAPPINGS && getline(&line, &capacity, stream) > 0; lines++) {
        struct mapping mapping;

        if (parse_mapping(line, &mapping))
            g_array_append_val(mappings, mapping);
    }
    fclose(stream);
    return proc_is_gone(proc) ? g_array_set_size(mappings, 0) : mappings;
}

static int open_map_file(const struct proc *proc, const struct mapping *mapping, int flags)
{
    g_autofree char *name = g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);

    return proc_open_file(proc, name, flags);
}

int proc_open_mapping(const struct proc *proc, const struct mapping *mapping)
{
    return open_map_file(proc, mapping, O_PATH);
}

char *proc_mapping_path(const struct proc *proc, const struct mapping *mapping)
{
    g_auto(Descriptor) link = open_map_file(proc, mapping, O_PATH | O_NOFOLLOW);
    char path[PATH_MAX];
    ssize_t length = readlinkat(link, "", path, sizeof(path));

    return length > 0 ? g_strndup(path, (size_t)length) : NULL;
}

pid_t proc_parent(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d", pid);
    g_auto(Descriptor) directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    uint64_t parent = 0;

    proc_thread_status(&(struct proc){.directory = directory}, pid, "PPid", 10, &parent);
    return (pid_t)parent;
}

uint64_t proc_cpu_ns(const struct proc *proc)
{
    clockid_t clock;

    return clock_getcpuclockid(proc->pid, &clock) == 0 ? clock_ns(clock) : 0;
}

/*
 * The task folder has two links, plus one for each thread. The main thread is listed until all threads have
 * ended, so a single thread is always the main one.
 */
static bool has_one_thread(const struct proc *proc)
{
    struct stat status;

    return fstatat(proc->directory, "task", &status, 0) == 0 && status.st_nlink == 3;
}

GArray *proc_threads(const struct proc *proc)
{
    GArray *threads = g_array_new(FALSE, FALSE, sizeof(pid_t));

    if (has_one_thread(proc))
        return g_array_append_vals(threads, &proc->pid, 1);
    g_autofree char *directory = descriptor_path(proc->directory);
    g_autofree char *path = g_build_filename(directory, "task", NULL);
    g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);

    for (const char *name; tasks && (name = g_dir_read_name(tasks));) {
        pid_t tid = (pid_t)g_ascii_strtoll(name, NULL, 10);

        g_array_append_val(threads, tid);
    }
    return threads;
}
