#include "collect/session/process_code.h"

#include "collect/arena/arena_file.h"

#include <fcntl.h>

static bool keeps_targets(const struct session *session)
{
    return session->options->keeps_targets;
}

/* If it takes another file's place at an unknown time, the targets in that place could be of either file. */
static void add_mapping(struct session *session, struct recorded_process *recorded,
                        const struct mapping *mapping, int handle)
{
    const struct code_file *displaced = code_map_add(
        recorded->state.code,
        &(struct code_mapping){.mapping = *mapping,
                               .file = code_files_keep(session->code_files, handle, recorded->proc)});

    if (displaced && keeps_targets(session) && recorded->proc && !proc_is_gone(recorded->proc))
        loss_counts_add(session->loss_counts, LOSS_DISPLACED, displaced->name, 1);
}

/* The runtime keeps the generation with each target, so that an address is resolved by the right mapping. */
static void publish_generation(const struct session *session, const struct recorded_process *recorded)
{
    if (keeps_targets(session) && recorded->state.arena >= 0)
        arena_write_generation(recorded->state.arena, code_map_generation(recorded->state.code));
}

void process_code_add(struct session *session, struct recorded_process *recorded,
                      const struct mapping *mapping, int handle)
{
    /*
     * This is done even if the process has ended, since its last ticks are still to be resolved. If the
     * mapping is that of a later program, it does no harm.
     */
    add_mapping(session, recorded, mapping, handle);
    publish_generation(session, recorded);
    if (recorded->ebpf_modules && !proc_is_gone(recorded->proc))
        process_code_tell_ebpf(session, recorded, recorded->ebpf_modules);
}

/*
 * Without privileges, /proc/PID/map_files cannot be opened. A module's file is open already, even if its path
 * now leads nowhere. Any other file is opened by its path.
 */
static int open_code(const struct session *session, const struct recorded_process *recorded,
                     const struct mapping *mapping)
{
    int handle = proc_open_mapping(recorded->proc, mapping);

    if (handle >= 0 || !keeps_targets(session))
        return handle;
    for (guint i = 0; i < recorded->loaded->len; i++) {
        const struct mapped_module *module = mapped_module_in(recorded->loaded, i);
        const struct module_file *file = module->file;

        if (mapped_module_is_at(module, mapping))
            return fcntl(file->remote_handle >= 0 ? file->remote_handle : image_fd(file->image),
                         F_DUPFD_CLOEXEC, 0);
    }
    g_autofree char *path = proc_mapping_path(recorded->proc, mapping);
    return path ? new_mapping_open(
                      &(struct new_mapping){.pid = recorded->proc->pid, .mapping = *mapping, .path = path})
                : -1;
}

static bool is_known(const struct recorded_process *recorded, const struct mapping *mapping)
{
    struct code_mapping found;

    return code_map_find(recorded->state.code, mapping->start, UINT32_MAX, &found) &&
           found.mapping.inode == mapping->inode && mapping->end <= found.mapping.end;
}

void process_code_add_all(struct session *session, struct recorded_process *recorded, const GArray *mappings)
{
    for (guint i = 0; (session->ebpf || keeps_targets(session)) && recorded->proc && i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        if (!mapping->executable)
            continue;
        g_auto(Descriptor) handle = mapping->inode ? open_code(session, recorded, mapping) : -1;
        if (handle >= 0 || mapping->is_vdso || (keeps_targets(session) && !is_known(recorded, mapping)))
            add_mapping(session, recorded, mapping, handle);
    }
    publish_generation(session, recorded);
}

static bool holds_module(const GArray *modules, const struct mapped_module *module)
{
    for (guint i = 0; i < modules->len; i++) {
        if (mapped_module_equal(mapped_module_in(modules, i), module))
            return true;
    }
    return false;
}

void process_code_note_loaded(struct session *session, struct recorded_process *recorded,
                              const GArray *modules)
{
    if (!keeps_targets(session))
        return;
    for (guint i = 0; i < recorded->loaded->len; i++) {
        const struct mapped_module *old = mapped_module_in(recorded->loaded, i);

        if (!holds_module(modules, old))
            code_map_close(recorded->state.code, old->bias + image_executable_range(old->file->image).start);
    }
    g_array_set_size(recorded->loaded, 0);
    g_array_append_vals(recorded->loaded, modules->data, modules->len);
}

static bool ebpf_knows(const struct recorded_process *recorded, const GArray *modules, uint32_t generation)
{
    const GArray *known = recorded->ebpf_modules;

    return known && generation == recorded->ebpf_generation && known->len == modules->len &&
           (!known->len ||
            memcmp(known->data, modules->data, known->len * sizeof(struct mapped_module)) == 0);
}

void process_code_tell_ebpf(struct session *session, struct recorded_process *recorded, GArray *modules)
{
    struct followed_process process = {
        .id = recorded->state.id,
        .proc = recorded->proc,
        .thread_word_offset = recorded->thread_word_offset,
        .generation = code_map_generation(recorded->state.code),
        .modules = modules,
        .control = recorded->control,
        .first_epoch = recorded->first_epoch,
        .is_translated = session->translator != NULL,
    };

    if (!session->ebpf || !recorded->proc || ebpf_knows(recorded, modules, process.generation))
        return;
    ebpf_follow(session->ebpf, &process);
    /* The new array may be the old one, so its reference is taken first. */
    g_array_ref(modules);
    g_clear_pointer(&recorded->ebpf_modules, g_array_unref);
    recorded->ebpf_modules = modules;
    recorded->ebpf_generation = process.generation;
}
