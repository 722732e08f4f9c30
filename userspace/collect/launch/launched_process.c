#include "collect/launch/launched_process.h"

#include "collect/arena/arena_file.h"
#include "collect/control/process_memory.h"

#include <fcntl.h>

uint32_t launched_unheard_modules(const struct launched_process *launched)
{
    struct arena_header header;

    if (!arena_read_header(launched->recorded->seen.arena, &header, NULL) ||
        header.module_count < launched->files->len)
        return 0;
    return header.module_count - launched->files->len;
}

/* The descriptor stays with the address space, which is still the target's if it is afterwards. */
int launched_open_memory(const struct answering *answering, const struct recorded_process *recorded)
{
    if (answering->switching != SWITCH_ON || !recorded || recorded->ended)
        return -1;
    errno = EACCES;
    g_auto(Descriptor) memory =
        recorded->proc && recorded->proc->pages >= 0 ? proc_open_file(recorded->proc, "mem", O_RDWR) : -1;
    int number = errno;
    if (recorded->proc && proc_is_gone(recorded->proc))
        return -1;
    errno = number;
    if (memory < 0)
        cti_patches_note_closed(answering->session->cti_patches);
    return g_steal_fd(&memory);
}

static GArray *list_loaded(const struct launched_process *launched)
{
    GArray *placements = g_array_new(FALSE, FALSE, sizeof(struct mapped_module));

    for (guint i = 0; i < launched->files->len; i++) {
        const struct module_file *file = launched->files->pdata[i];
        struct arena_module module = arena_read_module(launched->recorded->seen.arena, i);

        if (file && !module.unloaded)
            g_array_append_vals(
                placements,
                &(struct mapped_module){file, module.control - image_module(file->image)->control}, 1);
    }
    return placements;
}

static void renew_heartbeat(void *launch_channel)
{
    launch_channel_renew_heartbeat(launch_channel, heartbeat());
}

static bool is_mapped(const struct mapped_module *placement, const GArray *mappings)
{
    for (guint i = 0; i < mappings->len; i++) {
        if (placement_is_at(placement, &g_array_index(mappings, struct mapping, i)))
            return true;
    }
    return false;
}

/* False if there have been more changes since, or if there is more to do. */
static bool set_switches(const struct answering *answering, struct launched_process *launched,
                         const GArray *placements, uint32_t changes)
{
    struct session *session = answering->session;
    struct switch_access access = {
        launched->memory,       launched->recorded->seen.arena,    changes,
        renew_heartbeat,        answering->launch_channel,         &launched->switching,
        answering->answered_at, answering->switching == SWITCH_OFF};
    g_autoptr(GArray) mapped = g_array_new(FALSE, FALSE, sizeof(struct mapped_module));

    if (answering->switching == SWITCH_NOTHING || launched->memory < 0 || !launched->recorded->proc)
        return true;
    uint64_t start = throttle_start();
    g_autoptr(GArray) mappings = proc_mappings(launched->recorded->proc);
    session_note_loaded(session, launched->recorded, placements);
    session_map_code(session, launched->recorded, mappings);
    for (guint i = 0; i < placements->len; i++) {
        const struct mapped_module *placement = &g_array_index(placements, struct mapped_module, i);

        g_array_append_vals(mapped, placement, is_mapped(placement, mappings));
    }
    throttle_charge(&launched->recorded->throttle, start);
    return cti_patches_set(session->cti_patches, &access, mapped, answering->switching == SWITCH_ON) <
           SWITCHES_OVERTAKEN;
}

bool launched_answer(const struct answering *answering, struct launched_process *launched)
{
    if (!launched->recorded || launched->recorded->ended)
        return true;
    if (answering->switching == SWITCH_ON && !throttle_allows(&launched->recorded->throttle))
        return false;
    uint32_t changes = arena_read_changes(launched->recorded->seen.arena);
    g_autoptr(GArray) placements = list_loaded(launched);

    if (!set_switches(answering, launched, placements, changes))
        return false;
    session_tell_drain(answering->session, launched->recorded);
    session_place(answering->session, launched->recorded, placements);
    if (!launched_unheard_modules(launched))
        arena_acknowledge(launched->recorded->seen.arena, launched->changes = changes);
    return true;
}
