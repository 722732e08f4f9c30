/* The part of a session that keeps each target's map of its code. */
#include "collect/arena/arena_file.h"
#include "collect/control/process_memory.h"
#include "collect/session/session.h"

#include <fcntl.h>

static bool keeps_targets(const struct session *session)
{
    return session->options->keeps_targets;
}

static void add_span(struct session *session, struct recorded_process *recorded,
                     const struct mapping *mapping, int handle)
{
    const struct code_file *displaced = code_map_add(
        recorded->seen.code,
        &(struct code_mapping){.mapping = *mapping,
                               .file = code_files_keep(session->code_files, handle, recorded->proc)});

    if (displaced && keeps_targets(session) && recorded->proc && !proc_is_gone(recorded->proc))
        loss_counts_add(session->loss_counts, LOSS_DISPLACED, displaced->name, 1);
}

static void publish_generation(const struct session *session, const struct recorded_process *recorded)
{
    if (keeps_targets(session) && recorded->seen.arena >= 0)
        arena_write_generation(recorded->seen.arena, code_map_generation(recorded->seen.code));
}

void session_add_code(struct session *session, struct recorded_process *recorded,
                      const struct mapping *mapping, int handle)
{
    /* Also once it has ended, since its last ticks are still to be resolved. A later program's mappings do no
     * harm. */
    add_span(session, recorded, mapping, handle);
    publish_generation(session, recorded);
    if (recorded->placements && !proc_is_gone(recorded->proc))
        session_place(session, recorded, recorded->placements);
}

/* Without privileges a mapping gives only its path. A module's file is known even if that leads nowhere. */
static int open_code(const struct session *session, const struct recorded_process *recorded,
                     const struct mapping *mapping)
{
    int handle = proc_open_mapping(recorded->proc, mapping);

    if (handle >= 0 || !keeps_targets(session))
        return handle;
    for (guint i = 0; i < recorded->loaded->len; i++) {
        const struct mapped_module *placement = &g_array_index(recorded->loaded, struct mapped_module, i);
        const struct module_file *file = placement->file;

        if (placement_is_at(placement, mapping))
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
    struct code_mapping span;

    return code_map_find(recorded->seen.code, mapping->start, UINT32_MAX, &span) &&
           span.mapping.inode == mapping->inode && mapping->end <= span.mapping.end;
}

void session_map_code(struct session *session, struct recorded_process *recorded, const GArray *mappings)
{
    for (guint i = 0; (session->ebpf || keeps_targets(session)) && recorded->proc && i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        if (!mapping->executable)
            continue;
        g_auto(Descriptor) handle = mapping->inode ? open_code(session, recorded, mapping) : -1;
        if (handle >= 0 || mapping->is_vdso || (keeps_targets(session) && !is_known(recorded, mapping)))
            add_span(session, recorded, mapping, handle);
    }
    publish_generation(session, recorded);
}

static bool holds_placement(const GArray *placements, const struct mapped_module *placement)
{
    for (guint i = 0; i < placements->len; i++) {
        const struct mapped_module *other = &g_array_index(placements, struct mapped_module, i);

        if (other->file == placement->file && other->bias == placement->bias)
            return true;
    }
    return false;
}

void session_note_loaded(struct session *session, struct recorded_process *recorded, const GArray *placements)
{
    if (!keeps_targets(session))
        return;
    for (guint i = 0; i < recorded->loaded->len; i++) {
        const struct mapped_module *old = &g_array_index(recorded->loaded, struct mapped_module, i);

        if (!holds_placement(placements, old))
            code_map_close(recorded->seen.code, old->bias + image_executable_range(old->file->image).start);
    }
    g_array_set_size(recorded->loaded, 0);
    g_array_append_vals(recorded->loaded, placements->data, placements->len);
}
