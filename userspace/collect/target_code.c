/* The part of a session that keeps each target's map of its code. */
#include "collect/arena_file.h"
#include "collect/remote.h"
#include "collect/session.h"

#include <fcntl.h>

static bool keeps_targets(const struct session *session)
{
    return session->options->keeps_targets;
}

static void add_span(struct session *session, struct target *target, const struct mapping *mapping,
                     int handle)
{
    const struct code_file *displaced =
        code_map_add(target->seen.code,
                     &(struct span){.mapping = *mapping,
                                    .file = code_files_keep(session->code_files, handle, target->proc)});

    if (displaced && keeps_targets(session) && target->proc && !proc_is_gone(target->proc))
        tally_add(session->tally, LOSS_DISPLACED, displaced->name, 1);
}

static void publish_generation(const struct session *session, const struct target *target)
{
    if (keeps_targets(session) && target->seen.arena >= 0)
        arena_write_generation(target->seen.arena, code_map_generation(target->seen.code));
}

void session_add_code(struct session *session, struct target *target, const struct mapping *mapping,
                      int handle)
{
    /* Also once it has ended, since its last ticks are still to be resolved. A later program's mappings do no
     * harm. */
    add_span(session, target, mapping, handle);
    publish_generation(session, target);
    if (target->placements && !proc_is_gone(target->proc))
        session_place(session, target, target->placements);
}

/* Without privileges a mapping gives only its path. A module's file is known even if that leads nowhere. */
static int open_code(const struct session *session, const struct target *target,
                     const struct mapping *mapping)
{
    int handle = proc_open_mapping(target->proc, mapping);

    if (handle >= 0 || !keeps_targets(session))
        return handle;
    for (guint i = 0; i < target->loaded->len; i++) {
        const struct placement *placement = &g_array_index(target->loaded, struct placement, i);
        const struct module_file *file = placement->file;

        if (placement_is_at(placement, mapping))
            return fcntl(file->served >= 0 ? file->served : image_fd(file->image), F_DUPFD_CLOEXEC, 0);
    }
    g_autofree char *path = proc_mapping_path(target->proc, mapping);
    return path ? new_mapping_open(
                      &(struct new_mapping){.pid = target->proc->pid, .mapping = *mapping, .path = path})
                : -1;
}

static bool is_known(const struct target *target, const struct mapping *mapping)
{
    struct span span;

    return code_map_find(target->seen.code, mapping->start, UINT32_MAX, &span) &&
           span.mapping.inode == mapping->inode && mapping->end <= span.mapping.end;
}

void session_map_code(struct session *session, struct target *target, const GArray *mappings)
{
    for (guint i = 0; (session->tracer || keeps_targets(session)) && target->proc && i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        if (!mapping->executable)
            continue;
        g_auto(Descriptor) handle = mapping->inode ? open_code(session, target, mapping) : -1;
        if (handle >= 0 || mapping->is_vdso || (keeps_targets(session) && !is_known(target, mapping)))
            add_span(session, target, mapping, handle);
    }
    publish_generation(session, target);
}

static bool holds_placement(const GArray *placements, const struct placement *placement)
{
    for (guint i = 0; i < placements->len; i++) {
        const struct placement *other = &g_array_index(placements, struct placement, i);

        if (other->file == placement->file && other->bias == placement->bias)
            return true;
    }
    return false;
}

void session_note_loaded(struct session *session, struct target *target, const GArray *placements)
{
    if (!keeps_targets(session))
        return;
    for (guint i = 0; i < target->loaded->len; i++) {
        const struct placement *old = &g_array_index(target->loaded, struct placement, i);

        if (!holds_placement(placements, old))
            code_map_close(target->seen.code, old->bias + image_executable_range(old->file->image).start);
    }
    g_array_set_size(target->loaded, 0);
    g_array_append_vals(target->loaded, placements->data, placements->len);
}
