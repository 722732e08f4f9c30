#include "collect/control/process_memory.h"

#include "collect/arena/arena_file.h"
#include "collect/system/moment.h"

#include <fcntl.h>

static bool read_memory(const struct process_memory *memory, uint64_t address, void *destination, size_t size)
{
    return pread(memory->fd, destination, size, (off_t)address) == (ssize_t)size;
}

bool process_memory_write(const struct process_memory *memory, uint64_t address, const void *source,
                          size_t size)
{
    /* A write to a process that has ended returns 0, and sets no errno. */
    errno = ESRCH;
    return pwrite(memory->fd, source, size, (off_t)address) == (ssize_t)size;
}

/*
 * The address of the control_process, as the module has it. It is 0 until the module's constructor has run.
 */
static uint64_t process_of(const struct process_memory *memory, const struct mapped_module *module)
{
    struct control_module control;

    return read_memory(memory, mapped_module_control(module), &control, sizeof(control)) ? control.process
                                                                                         : 0;
}

bool process_memory_has_started(const struct process_memory *memory, const struct mapped_module *module)
{
    return process_of(memory, module) == memory->control;
}

bool process_memory_gate_is_raised(const struct process_memory *memory, const struct mapped_module *module)
{
    struct control_gate gate;

    return read_memory(memory, mapped_module_gate(module), &gate, sizeof(gate)) && gate.semaphore != 0;
}

uint32_t process_memory_latest_epoch(const struct process_memory *memory, uint32_t epoch)
{
    for (guint i = 0; i < memory->modules->len; i++) {
        struct control_gate gate;

        /* Only a raised semaphore shows that the gate is still there. */
        if (read_memory(memory, mapped_module_gate(mapped_module_in(memory->modules, i)), &gate,
                        sizeof(gate)) &&
            gate.semaphore)
            epoch = MAX(epoch, gate.epoch);
    }
    return epoch;
}

static const struct code_file *keep_if_annotated(const struct process_memory *memory, int handle)
{
    return code_files_is_annotated(memory->files, handle)
               ? code_files_keep(memory->files, handle, memory->proc)
               : NULL;
}

/* NULL unless the mapping is of an annotated file that can be used. */
static const struct module_file *module_of(struct process_memory *memory, const struct mapping *mapping)
{
    g_auto(Descriptor) handle = proc_open_mapping(memory->proc, mapping);
    const struct code_file *file = keep_if_annotated(memory, handle);

    if (file && file->refusal && !g_ptr_array_find(memory->refusals, file->refusal, NULL))
        g_ptr_array_add(memory->refusals, file->refusal);
    return file ? file->module : NULL;
}

const struct mapped_module *process_memory_executable(const struct process_memory *memory)
{
    g_auto(Descriptor) handle = proc_open_file(memory->proc, "exe", O_PATH);
    const struct code_file *file = keep_if_annotated(memory, handle);

    for (guint i = 0; file && i < memory->modules->len; i++) {
        const struct mapped_module *module = mapped_module_in(memory->modules, i);

        if (module->file == file->module && process_memory_has_started(memory, module))
            return module;
    }
    return NULL;
}

void process_memory_scan(struct process_memory *memory)
{
    uint64_t started_ns = now_ns();
    g_autoptr(GArray) mappings = proc_mappings(memory->proc);
    g_autoptr(GArray) modules = mapped_modules_new();

    for (guint i = 0; i < mappings->len && modules->len < ARENA_MAX_MODULES; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);
        struct mapped_module module = {
            .file = mapping->executable && mapping->inode ? module_of(memory, mapping) : NULL};

        if (module.file && mapped_module_locate(&module, mapping))
            g_array_append_val(modules, module);
    }
    if (proc_is_gone(memory->proc))
        return;
    g_array_unref(memory->mappings);
    g_array_unref(memory->modules);
    memory->mappings = g_steal_pointer(&mappings);
    memory->modules = g_steal_pointer(&modules);
    memory->scanned_ns = started_ns;
}

static bool is_writable(const struct process_memory *memory, uint64_t address)
{
    for (guint i = 0; i < memory->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(memory->mappings, struct mapping, i);

        if (mapping->start <= address && address < mapping->end)
            return mapping->writable;
    }
    return false;
}

static bool leads_to_control(const struct process_memory *memory, const struct mapped_module *module,
                             uint64_t address)
{
    struct control_process control;

    return address && is_writable(memory, mapped_module_control(module)) && is_writable(memory, address) &&
           read_memory(memory, address, &control, sizeof(control)) && control.version == LAYOUT_VERSION;
}

/*
 * While the loader is at work, other bytes of the file are mapped where a module's variables will be, and may
 * look like an address. So one is believed only if a fresh scan shows writable memory at both ends, it leads
 * to the right version, and it is still the same afterwards.
 */
bool process_memory_find_control(struct process_memory *memory)
{
    g_autoptr(GArray) modules = g_array_ref(memory->modules);
    bool is_fresh = false;

    for (guint i = 0; !memory->control && i < modules->len; i++) {
        const struct mapped_module *module = mapped_module_in(modules, i);
        uint64_t address = process_of(memory, module);

        if (address && !is_fresh)
            process_memory_scan(memory);
        is_fresh |= address != 0;
        if (leads_to_control(memory, module, address) && process_of(memory, module) == address)
            memory->control = address;
    }
    return memory->control != 0;
}

static bool open_memory(struct process_memory *memory, GError **error)
{
    memory->fd = proc_open_file(memory->proc, "mem", O_RDWR);
    if (memory->fd < 0 && (errno == EACCES || errno == EPERM))
        return fail(error, DBMBPF_ERROR_PERMISSION,
                    "cannot open its memory: %s; run as root, with CAP_SYS_PTRACE", g_strerror(errno));
    if (memory->fd < 0 && errno != ESRCH && errno != ENOENT)
        return fail_errno(error, errno, "cannot open its memory");
    if (memory->fd < 0 || memory->proc->pages < 0)
        return fail(error, DBMBPF_ERROR_NOT_FOUND,
                    "it has no memory map: it is a kernel thread, or is ending");
    return true;
}

struct process_memory *process_memory_open(pid_t pid, struct code_files *files, GError **error)
{
    struct proc *proc = proc_open(pid, error);

    if (!proc)
        return NULL;
    g_autoptr(ProcessMemory) memory = g_new(struct process_memory, 1);
    *memory = (struct process_memory){
        .proc = proc,
        .files = files,
        .mappings = g_array_new(FALSE, FALSE, sizeof(struct mapping)),
        .modules = mapped_modules_new(),
        .refusals = g_ptr_array_new(),
    };
    return open_memory(memory, error) ? g_steal_pointer(&memory) : NULL;
}

void process_memory_free(struct process_memory *memory)
{
    proc_unref(memory->proc);
    descriptor_close(&memory->fd);
    g_array_unref(memory->mappings);
    g_array_unref(memory->modules);
    g_ptr_array_unref(memory->refusals);
    g_free(memory);
}

bool process_memory_read_control(const struct process_memory *memory, struct control_process *control)
{
    return read_memory(memory, memory->control, control, sizeof(*control));
}

int process_memory_open_arena(const struct process_memory *memory, uint64_t address, GError **error)
{
    for (guint i = 0; i < memory->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(memory->mappings, struct mapping, i);

        if (mapping->start != address || mapping->offset != 0)
            continue;
        g_auto(Descriptor) file = proc_open_mapping(memory->proc, mapping);
        if (file >= 0)
            return arena_reopen(file, error);
        fail_errno(error, errno, "cannot open its counters");
        return -1;
    }
    fail(error, DBMBPF_ERROR_DAMAGED, "its counters are not where its runtime says; restart it");
    return -1;
}
