#include "collect/remote.h"

#include "collect/arena_file.h"
#include "collect/moment.h"

#include <fcntl.h>
#include <stddef.h>
#include <sys/stat.h>

/* `./service & dbmbpf record -p $!` may find the shell's fork, and then the dynamic loader at work. */
#define WAIT_FOR_EXEC NS_PER_SECOND
#define WAIT_FOR_CONSTRUCTORS (3 * NS_PER_SECOND)
#define RETRY_MS 10

static bool read_memory(const struct remote *remote, uint64_t address, void *destination, size_t size)
{
    return pread(remote->memory, destination, size, (off_t)address) == (ssize_t)size;
}

static bool write_memory(const struct remote *remote, uint64_t address, const void *source, size_t size,
                         GError **error)
{
    errno = ESRCH;
    return pwrite(remote->memory, source, size, (off_t)address) == (ssize_t)size ||
           fail_errno(error, errno, "cannot write to its memory");
}

static const struct placement *placement_at(const struct remote *remote, guint index)
{
    return &g_array_index(remote->placements, struct placement, index);
}

static const struct module_note *note_of(const struct placement *placement)
{
    return image_module(placement->file->image);
}

/* 0 until the module's constructor has run. */
static uint64_t control_of(const struct remote *remote, const struct placement *placement)
{
    struct control_module module;

    return read_memory(remote, placement->bias + note_of(placement)->control, &module, sizeof(module))
               ? module.process
               : 0;
}

static const struct module_file *file_of(struct remote *remote, const struct mapping *mapping)
{
    g_autofree char *identity = g_strdup_printf("%lu %lu", mapping->device, mapping->inode);
    const struct module_file *file = NULL;
    GError *error = NULL;

    if (g_hash_table_lookup_extended(remote->known_files, identity, NULL, (void **)&file))
        return file;
    g_auto(Descriptor) fd = proc_open_mapping(remote->proc, mapping);
    /* The mapping has changed since it was listed. */
    if (fd < 0 && (errno == ENOENT || errno == ESRCH))
        return NULL;
    if (fd < 0 && errno != EINVAL)
        fail_errno(&error, errno, "cannot open a file that it has mapped");
    else if (fd >= 0 && image_has_notes(fd))
        file = catalogue_add(remote->catalogue, fd, &error);
    if (error)
        g_ptr_array_add(remote->refusals, error);
    g_hash_table_insert(remote->known_files, g_steal_pointer(&identity), (void *)file);
    return file;
}

/* Of each load of a file, just one executable mapping holds the first byte of code. */
static bool place(const struct mapping *mapping, struct placement *placement)
{
    uint64_t address = image_executable_range(placement->file->image).start;
    uint64_t offset = 0;

    if (!image_file_offset(placement->file->image, address, &offset) ||
        offset - mapping->offset >= mapping->end - mapping->start)
        return false;
    placement->bias = mapping->start + (offset - mapping->offset) - address;
    return true;
}

void remote_scan(struct remote *remote)
{
    g_autoptr(GArray) mappings = proc_mappings(remote->proc);
    g_autoptr(GArray) placements = g_array_new(FALSE, FALSE, sizeof(struct placement));

    for (guint i = 0; i < mappings->len && placements->len < ARENA_MAX_MODULES; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
        struct placement placement = {.file = mapping->executable ? file_of(remote, mapping) : NULL};

        if (placement.file && place(mapping, &placement))
            g_array_append_val(placements, placement);
    }
    if (proc_is_gone(remote->proc))
        return;
    g_array_unref(remote->placements);
    remote->placements = g_steal_pointer(&placements);
}

static bool open_memory(struct remote *remote, GError **error)
{
    remote->memory = openat(remote->proc->directory, "mem", O_RDWR | O_CLOEXEC);
    if (remote->memory < 0 && (errno == EACCES || errno == EPERM))
        return fail(error, DBMBPF_ERROR_PERMISSION,
                    "cannot open its memory: %s; run as root, with CAP_SYS_PTRACE", g_strerror(errno));
    if (remote->memory < 0 || remote->proc->maps < 0)
        return fail(error, DBMBPF_ERROR_NO_NOTES,
                    "it has no memory map: it is a kernel thread, or its main thread has ended; use "
                    "'dbmbpf record -- COMMAND' for such a program");
    return true;
}

/* Looks once. `patience` is how long the process may be waited for. */
static bool find_control(struct remote *remote, uint64_t *patience, GError **error)
{
    bool all_ready = true;

    *patience = WAIT_FOR_EXEC;
    if (!open_memory(remote, error))
        return false;
    remote_scan(remote);
    if (remote->placements->len == 0 && remote->refusals->len > 0) {
        *patience = 0;
        g_propagate_error(error, g_ptr_array_steal_index(remote->refusals, 0));
        return false;
    }
    if (remote->placements->len == 0)
        return fail(error, DBMBPF_ERROR_NO_NOTES,
                    "neither its executable nor its libraries have dbmbpf notes; rebuild it with dbmbpf-cc "
                    "or dbmbpf-c++, and start it again");
    for (guint i = 0; i < remote->placements->len; i++) {
        uint64_t control = control_of(remote, placement_at(remote, i));

        all_ready &= control != 0;
        remote->control = remote->control ? remote->control : control;
    }
    *patience = WAIT_FOR_CONSTRUCTORS;
    return all_ready || fail(error, DBMBPF_ERROR_UNSUPPORTED,
                             "it has not finished starting, or is stopped; try again once it runs");
}

static struct remote *remote_new(struct proc *proc, struct catalogue *catalogue)
{
    struct remote *remote = g_new(struct remote, 1);

    *remote = (struct remote){
        .proc = proc,
        .memory = -1,
        .catalogue = catalogue,
        .known_files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .placements = g_array_new(FALSE, FALSE, sizeof(struct placement)),
        .refusals = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free),
    };
    return remote;
}

struct remote *remote_open(pid_t pid, struct catalogue *catalogue, GError **error)
{
    for (uint64_t start = now_ns();; sleep_ms(RETRY_MS)) {
        g_autoptr(GError) reason = NULL;
        struct proc *proc = proc_open(pid, error);
        uint64_t patience = 0;

        if (!proc)
            return NULL;
        g_autoptr(Remote) remote = remote_new(proc, catalogue);
        if (find_control(remote, &patience, &reason))
            return g_steal_pointer(&remote);
        if (now_ns() - start < patience && reason->code != DBMBPF_ERROR_PERMISSION)
            continue;
        /* A library may be mapped and never started. */
        if (remote->control)
            return g_steal_pointer(&remote);
        g_propagate_error(error, g_steal_pointer(&reason));
        return NULL;
    }
}

void remote_free(struct remote *remote)
{
    proc_unref(remote->proc);
    descriptor_close(&remote->memory);
    g_hash_table_unref(remote->known_files);
    g_array_unref(remote->placements);
    g_ptr_array_unref(remote->refusals);
    g_free(remote);
}

bool remote_read_control(const struct remote *remote, struct control_process *control)
{
    return read_memory(remote, remote->control, control, sizeof(*control));
}

bool remote_request(const struct remote *remote, const struct control_request *request, GError **error)
{
    uint64_t address = remote->control + offsetof(struct control_process, request);
    size_t rest = offsetof(struct control_request, all_code);
    __u32 no_failure = CONTROL_OK;

    /* The session comes last, in case something else holds a gate up and a thread is looking. */
    if (!write_memory(remote, remote->control + offsetof(struct control_process, failure), &no_failure,
                      sizeof(no_failure), error) ||
        !write_memory(remote, address + rest, (const char *)request + rest, sizeof(*request) - rest, error) ||
        !write_memory(remote, address, &request->session, sizeof(request->session), error))
        return false;
    return true;
}

void remote_stay_present(const struct remote *remote, uint64_t until)
{
    write_memory(remote, remote->control + offsetof(struct control_process, request.present_until), &until,
                 sizeof(until), NULL);
}

static bool is_leaving(int arena, uint64_t control)
{
    struct arena_header header = {0};
    bool leaving = false;

    if (arena < 0 || !arena_read_header(arena, &header, NULL))
        return false;
    for (uint32_t i = 0; i < header.module_count; i++) {
        struct arena_module module = arena_read_module(arena, i);

        if (module.control == control && !module.unloaded)
            return false;
        leaving |= module.control == control;
    }
    return leaving;
}

void remote_new_epoch(const struct remote *remote, int arena)
{
    struct control_process control;

    if (!remote_read_control(remote, &control))
        return;
    control.epoch++;
    for (guint i = 0; i < remote->placements->len; i++) {
        const struct placement *placement = placement_at(remote, i);

        if (control_of(remote, placement) == remote->control &&
            !is_leaving(arena, placement->bias + note_of(placement)->control))
            write_memory(remote,
                         placement->bias + note_of(placement)->gate + offsetof(struct control_gate, epoch),
                         &control.epoch, sizeof(control.epoch), NULL);
    }
    write_memory(remote, remote->control + offsetof(struct control_process, epoch), &control.epoch,
                 sizeof(control.epoch), NULL);
}

void remote_count_gates(const struct remote *remote, unsigned *raised, unsigned *lowered)
{
    *raised = *lowered = 0;
    for (guint i = 0; i < remote->placements->len; i++) {
        const struct placement *placement = placement_at(remote, i);
        struct control_gate gate;

        /* Where a library was unloaded, anything may lie by now. */
        if (control_of(remote, placement) == remote->control &&
            read_memory(remote, placement->bias + note_of(placement)->gate, &gate, sizeof(gate)))
            ++*(gate.semaphore ? raised : lowered);
    }
}

int remote_open_arena(const struct remote *remote, uint64_t address, GError **error)
{
    g_autoptr(GArray) mappings = proc_mappings(remote->proc);

    for (guint i = 0; i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        if (mapping->start != address || mapping->offset != 0)
            continue;
        g_auto(Descriptor) file = proc_open_mapping(remote->proc, mapping);
        if (file >= 0)
            return arena_reopen(file, error);
        fail_errno(error, errno, "cannot open its counters");
        return -1;
    }
    fail(error, DBMBPF_ERROR_DAMAGED, "its counters are not where its runtime says; restart it");
    return -1;
}
