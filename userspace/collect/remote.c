#include "collect/remote.h"

#include "collect/arena_file.h"
#include "collect/moment.h"

#include <fcntl.h>

static bool read_memory(const struct remote *remote, uint64_t address, void *destination, size_t size)
{
    return pread(remote->memory, destination, size, (off_t)address) == (ssize_t)size;
}

bool remote_write(const struct remote *remote, uint64_t address, const void *source, size_t size)
{
    errno = ESRCH;
    return pwrite(remote->memory, source, size, (off_t)address) == (ssize_t)size;
}

uint64_t placement_control(const struct placement *placement)
{
    return placement->bias + image_module(placement->file->image)->control;
}

uint64_t placement_gate(const struct placement *placement)
{
    return placement->bias + image_module(placement->file->image)->gate;
}

/* 0 until the module's constructor has run. */
static uint64_t process_of(const struct remote *remote, const struct placement *placement)
{
    struct control_module module;

    return read_memory(remote, placement_control(placement), &module, sizeof(module)) ? module.process : 0;
}

bool remote_has_started(const struct remote *remote, const struct placement *placement)
{
    return process_of(remote, placement) == remote->control;
}

bool remote_gate_is_raised(const struct remote *remote, const struct placement *placement)
{
    struct control_gate gate;

    return read_memory(remote, placement_gate(placement), &gate, sizeof(gate)) && gate.semaphore != 0;
}

static const struct code_file *keep_if_annotated(const struct remote *remote, int handle)
{
    return code_files_is_annotated(remote->files, handle)
               ? code_files_keep(remote->files, handle, remote->proc)
               : NULL;
}

static const struct module_file *module_of(struct remote *remote, const struct mapping *mapping)
{
    g_auto(Descriptor) handle = proc_open_mapping(remote->proc, mapping);
    const struct code_file *file = keep_if_annotated(remote, handle);

    if (file && file->refusal && !g_ptr_array_find(remote->refusals, file->refusal, NULL))
        g_ptr_array_add(remote->refusals, file->refusal);
    return file ? file->module : NULL;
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

bool placement_is_at(const struct placement *placement, const struct mapping *mapping)
{
    struct placement found = {.file = placement->file};

    return mapping->executable && mapping->inode && place(mapping, &found) && found.bias == placement->bias;
}

const struct placement *remote_executable(const struct remote *remote)
{
    g_auto(Descriptor) handle = proc_open_file(remote->proc, "exe", O_PATH);
    const struct code_file *file = keep_if_annotated(remote, handle);

    for (guint i = 0; file && i < remote->placements->len; i++) {
        const struct placement *placement = &g_array_index(remote->placements, struct placement, i);

        if (placement->file == file->module && remote_has_started(remote, placement))
            return placement;
    }
    return NULL;
}

void remote_scan(struct remote *remote)
{
    uint64_t started_ns = now_ns();
    g_autoptr(GArray) mappings = proc_mappings(remote->proc);
    g_autoptr(GArray) placements = g_array_new(FALSE, FALSE, sizeof(struct placement));

    for (guint i = 0; i < mappings->len && placements->len < ARENA_MAX_MODULES; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
        struct placement placement = {
            .file = mapping->executable && mapping->inode ? module_of(remote, mapping) : NULL};

        if (placement.file && place(mapping, &placement))
            g_array_append_val(placements, placement);
    }
    if (proc_is_gone(remote->proc))
        return;
    g_array_unref(remote->mappings);
    g_array_unref(remote->placements);
    remote->mappings = g_steal_pointer(&mappings);
    remote->placements = g_steal_pointer(&placements);
    remote->scanned_ns = started_ns;
}

static bool is_writable(const struct remote *remote, uint64_t address)
{
    for (guint i = 0; i < remote->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(remote->mappings, struct mapping, i);

        if (mapping->start <= address && address < mapping->end)
            return mapping->writable;
    }
    return false;
}

static bool leads_to_control(const struct remote *remote, const struct placement *placement, uint64_t address)
{
    struct control_process control;

    return address && is_writable(remote, placement_control(placement)) && is_writable(remote, address) &&
           read_memory(remote, address, &control, sizeof(control)) && control.version == LAYOUT_VERSION;
}

/* While the loader is at work, bytes of the file stand where a module's variables will be. */
bool remote_find_control(struct remote *remote)
{
    g_autoptr(GArray) placements = g_array_ref(remote->placements);
    bool is_fresh = false;

    for (guint i = 0; !remote->control && i < placements->len; i++) {
        const struct placement *placement = &g_array_index(placements, struct placement, i);
        uint64_t address = process_of(remote, placement);

        if (address && !is_fresh)
            remote_scan(remote);
        is_fresh |= address != 0;
        if (leads_to_control(remote, placement, address) && process_of(remote, placement) == address)
            remote->control = address;
    }
    return remote->control != 0;
}

static bool open_memory(struct remote *remote, GError **error)
{
    remote->memory = proc_open_file(remote->proc, "mem", O_RDWR);
    if (remote->memory < 0 && (errno == EACCES || errno == EPERM))
        return fail(error, DBMBPF_ERROR_PERMISSION,
                    "cannot open its memory: %s; run as root, with CAP_SYS_PTRACE", g_strerror(errno));
    if (remote->memory < 0 && errno != ESRCH && errno != ENOENT)
        return fail_errno(error, errno, "cannot open its memory");
    if (remote->memory < 0 || remote->proc->pages < 0)
        return fail(error, DBMBPF_ERROR_NOT_FOUND,
                    "it has no memory map: it is a kernel thread, or is ending");
    return true;
}

struct remote *remote_open(pid_t pid, struct code_files *files, GError **error)
{
    struct proc *proc = proc_open(pid, error);

    if (!proc)
        return NULL;
    g_autoptr(Remote) remote = g_new(struct remote, 1);
    *remote = (struct remote){
        .proc = proc,
        .files = files,
        .mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping)),
        .placements = g_array_new(FALSE, FALSE, sizeof(struct placement)),
        .refusals = g_ptr_array_new(),
    };
    return open_memory(remote, error) ? g_steal_pointer(&remote) : NULL;
}

void remote_free(struct remote *remote)
{
    proc_unref(remote->proc);
    descriptor_close(&remote->memory);
    g_array_unref(remote->mappings);
    g_array_unref(remote->placements);
    g_ptr_array_unref(remote->refusals);
    g_free(remote);
}

bool remote_read_control(const struct remote *remote, struct control_process *control)
{
    return read_memory(remote, remote->control, control, sizeof(*control));
}

int remote_open_arena(const struct remote *remote, uint64_t address, GError **error)
{
    for (guint i = 0; i < remote->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(remote->mappings, struct mapping, i);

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
