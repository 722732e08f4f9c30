#include "collect/proc.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/pidfd.h>
#include <sys/sysmacros.h>

/* Sixteen times the kernel's default limit. */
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
    char *name = read_thread_file(proc, tid, "comm");

    return name ? g_strchomp(name) : NULL;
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

static bool has_address_space(int maps)
{
    char byte;

    return pread(maps, &byte, 1, 0) == 1;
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

    *proc = (struct proc){.pid = pid, .pidfd = -1, .directory = -1, .maps = -1};
    if (!open_handles(proc, error)) {
        proc_unref(proc);
        return NULL;
    }
    proc->maps = openat(proc->directory, "maps", O_RDONLY | O_CLOEXEC);
    if (!has_address_space(proc->maps))
        descriptor_close(&proc->maps);
    /* Checked last: while the process lives, its PID and so the directory cannot be another's. */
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
    descriptor_close(&proc->maps);
}

void proc_unref(struct proc *proc)
{
    g_atomic_rc_box_release_full(proc, close_handles);
}

bool proc_is_gone(const struct proc *proc)
{
    return has_ended(proc->pidfd) || (proc->maps >= 0 && !has_address_space(proc->maps));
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
    mapping->executable = permissions[2] == 'x';
    return true;
}

GArray *proc_mappings(const struct proc *proc)
{
    GArray *mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    g_autofree char *directory = descriptor_path(proc->directory);
    g_autofree char *path = g_build_filename(directory, "maps", NULL);
    g_autofree char *line = NULL;
    size_t capacity = 0;
    FILE *stream = fopen(path, "re");

    if (!stream)
        return mappings;
    for (int lines = 0; lines < MAX_MAPPINGS && getline(&line, &capacity, stream) > 0; lines++) {
        struct mapping mapping;

        if (parse_mapping(line, &mapping) && mapping.inode)
            g_array_append_val(mappings, mapping);
    }
    fclose(stream);
    return proc_is_gone(proc) ? g_array_set_size(mappings, 0) : mappings;
}

int proc_open_mapping(const struct proc *proc, const struct mapping *mapping)
{
    g_autofree char *name = g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    g_auto(Descriptor) file = openat(proc->directory, name, O_PATH | O_CLOEXEC);

    return file < 0 ? -1 : descriptor_reopen(file, O_RDONLY);
}

GArray *proc_threads(const struct proc *proc)
{
    GArray *threads = g_array_new(FALSE, FALSE, sizeof(pid_t));
    g_autofree char *directory = descriptor_path(proc->directory);
    g_autofree char *path = g_build_filename(directory, "task", NULL);
    g_autoptr(GDir) tasks = g_dir_open(path, 0, NULL);

    for (const char *name; tasks && (name = g_dir_read_name(tasks));) {
        pid_t tid = (pid_t)g_ascii_strtoll(name, NULL, 10);

        g_array_append_val(threads, tid);
    }
    return threads;
}
