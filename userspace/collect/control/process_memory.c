#include "collect/control/process_memory.h"

#include "collect/arena/arena_file.h"
#include "collect/system/moment.h"

#include <fcntl.h>

static bool read_memory(const struct process_memory *process_memory, uint64_t address, void *destination,
                        size_t size)
{
    return pread(process_memory->memory, destination, size, (off_t)address) == (ssize_t)size;
}

bool process_memory_write(const struct process_memory *process_memory, uint64_t address, const void *source,
                          size_t size)
{
    errno = ESRCH;
    return pwrite(process_memory->memory, source, size, (off_t)address) == (ssize_t)size;
}

uint64_t placement_control(const struct mapped_module *placement)
{
    return placement->bias + image_module(placement->file->image)->control;
}

uint64_t placement_gate(const struct mapped_module *placement)
{
    return placement->bias + image_module(placement->file->image)->gate;
}

/* 0 until the module's constructor has run. */
static uint64_t process_of(const struct process_memory *process_memory, const struct mapped_module *placement)
{
    struct control_module module;

    return read_memory(process_memory, placement_control(placement), &module, sizeof(module)) ? module.process
                                                                                              : 0;
}

bool process_memory_has_started(const struct process_memory *process_memory,
                                const struct mapped_module *placement)
{
    return process_of(process_memory, placement) == process_memory->control;
}

bool process_memory_gate_is_raised(const struct process_memory *process_memory,
                                   const struct mapped_module *placement)
{
    struct control_gate gate;

    return read_memory(process_memory, placement_gate(placement), &gate, sizeof(gate)) && gate.semaphore != 0;
}

static const struct code_file *keep_if_annotated(const struct process_memory *process_memory, int handle)
{
    return code_files_is_annotated(process_memory->files, handle)
               ? code_files_keep(process_memory->files, handle, process_memory->proc)
               : NULL;
}

static const struct module_file *module_of(struct process_memory *process_memory,
                                           const struct mapping *mapping)
{
    g_auto(Descriptor) handle = proc_open_mapping(process_memory->proc, mapping);
    const struct code_file *file = keep_if_annotated(process_memory, handle);

    if (file && file->refusal && !g_ptr_array_find(process_memory->refusals, file->refusal, NULL))
        g_ptr_array_add(process_memory->refusals, file->refusal);
    return file ? file->module : NULL;
}

/* Of each load of a file, just one executable mapping holds the first byte of code. */
static bool place(const struct mapping *mapping, struct mapped_module *placement)
{
    uint64_t address = image_executable_range(placement->file->image).start;
    uint64_t offset = 0;

    if (!image_file_offset(placement->file->image, address, &offset) ||
        offset - mapping->offset >= mapping->end - mapping->start)
        return false;
    placement->bias = mapping->start + (offset - mapping->offset) - address;
    return true;
}

bool placement_is_at(const struct mapped_module *placement, const struct mapping *mapping)
{
    struct mapped_module found = {.file = placement->file};

    return mapping->executable && mapping->inode && place(mapping, &found) && found.bias == placement->bias;
}

const struct mapped_module *process_memory_executable(const struct process_memory *process_memory)
{
    g_auto(Descriptor) handle = proc_open_file(process_memory->proc, "exe", O_PATH);
    const struct code_file *file = keep_if_annotated(process_memory, handle);

    for (guint i = 0; file && i < process_memory->placements->len; i++) {
        const struct mapped_module *placement =
            &g_array_index(process_memory->placements, struct mapped_module, i);

        if (placement->file == file->module && process_memory_has_started(process_memory, placement))
            return placement;
    }
    return NULL;
}

void process_memory_scan(struct process_memory *process_memory)
{
    uint64_t started_ns = now_ns();
    g_autoptr(GArray) mappings = proc_mappings(process_memory->proc);
    g_autoptr(GArray) placements = g_array_new(FALSE, FALSE, sizeof(struct mapped_module));

    for (guint i = 0; i < mappings->len && placements->len < ARENA_MAX_MODULES; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
        struct mapped_module placement = {
            .file = mapping->executable && mapping->inode ? module_of(process_memory, mapping) : NULL};

        if (placement.file && place(mapping, &placement))
            g_array_append_val(placements, placement);
    }
    if (proc_is_gone(process_memory->proc))
        return;
    g_array_unref(process_memory->mappings);
    g_array_unref(process_memory->placements);
    process_memory->mappings = g_steal_pointer(&mappings);
    process_memory->placements = g_steal_pointer(&placements);
    process_memory->scanned_ns = started_ns;
}

static bool is_writable(const struct process_memory *process_memory, uint64_t address)
{
    for (guint i = 0; i < process_memory->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(process_memory->mappings, struct mapping, i);

        if (mapping->start <= address && address < mapping->end)
            return mapping->writable;
    }
    return false;
}

static bool leads_to_control(const struct process_memory *process_memory,
                             const struct mapped_module *placement, uint64_t address)
{
    struct control_process control;

    return address && is_writable(process_memory, placement_control(placement)) &&
           is_writable(process_memory, address) &&
           read_memory(process_memory, address, &control, sizeof(control)) &&
           control.version == LAYOUT_VERSION;
}

/* While the loader is at work, bytes of the file stand where a module's variables will be. */
bool process_memory_find_control(struct process_memory *process_memory)
{
    g_autoptr(GArray) placements = g_array_ref(process_memory->placements);
    bool is_fresh = false;

    for (guint i = 0; !process_memory->control && i < placements->len; i++) {
        const struct mapped_module *placement = &g_array_index(placements, struct mapped_module, i);
        uint64_t address = process_of(process_memory, placement);

        if (address && !is_fresh)
            process_memory_scan(process_memory);
        is_fresh |= address != 0;
        if (leads_to_control(process_memory, placement, address) &&
            process_of(process_memory, placement) == address)
            process_memory->control = address;
    }
    return process_memory->control != 0;
}

static bool open_memory(struct process_memory *process_memory, GError **error)
{
    process_memory->memory = proc_open_file(process_memory->proc, "mem", O_RDWR);
    if (process_memory->memory < 0 && (errno == EACCES || errno == EPERM))
        return fail(error, DBMBPF_ERROR_PERMISSION,
                    "cannot open its memory: %s; run as root, with CAP_SYS_PTRACE", g_strerror(errno));
    if (process_memory->memory < 0 && errno != ESRCH && errno != ENOENT)
        return fail_errno(error, errno, "cannot open its memory");
    if (process_memory->memory < 0 || process_memory->proc->pages < 0)
        return fail(error, DBMBPF_ERROR_NOT_FOUND,
                    "it has no memory map: it is a kernel thread, or is ending");
    return true;
}

struct process_memory *process_memory_open(pid_t pid, struct code_files *files, GError **error)
{
    struct proc *proc = proc_open(pid, error);

    if (!proc)
        return NULL;
    g_autoptr(ProcessMemory) process_memory = g_new(struct process_memory, 1);
    *process_memory = (struct process_memory){
        .proc = proc,
        .files = files,
        .mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping)),
        .placements = g_array_new(FALSE, FALSE, sizeof(struct mapped_module)),
        .refusals = g_ptr_array_new(),
    };
    return open_memory(process_memory, error) ? g_steal_pointer(&process_memory) : NULL;
}

void process_memory_free(struct process_memory *process_memory)
{
    proc_unref(process_memory->proc);
    descriptor_close(&process_memory->memory);
    g_array_unref(process_memory->mappings);
    g_array_unref(process_memory->placements);
    g_ptr_array_unref(process_memory->refusals);
    g_free(process_memory);
}

bool process_memory_read_control(const struct process_memory *process_memory, struct control_process *control)
{
    return read_memory(process_memory, process_memory->control, control, sizeof(*control));
}

int process_memory_open_arena(const struct process_memory *process_memory, uint64_t address, GError **error)
{
    for (guint i = 0; i < process_memory->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(process_memory->mappings, struct mapping, i);

        if (mapping->start != address || mapping->offset != 0)
            continue;
        g_auto(Descriptor) file = proc_open_mapping(process_memory->proc, mapping);
        if (file >= 0)
            return arena_reopen(file, error);
        fail_errno(error, errno, "cannot open its counters");
        return -1;
    }
    fail(error, DBMBPF_ERROR_DAMAGED, "its counters are not where its runtime says; restart it");
    return -1;
}
