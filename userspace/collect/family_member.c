#include "collect/family_member.h"

#include "collect/arena_file.h"
#include "collect/remote.h"

#include <fcntl.h>

uint32_t member_unheard_modules(const struct member *member)
{
    struct arena_header header;

    if (!arena_read_header(member->target->seen.arena, &header, NULL) ||
        header.module_count < member->files->len)
        return 0;
    return header.module_count - member->files->len;
}

/* The descriptor stays with the address space, which is still the target's if it is afterwards. */
int member_open_memory(const struct answering *answering, const struct target *target)
{
    if (answering->switching != SWITCH_ON || !target || target->ended)
        return -1;
    errno = EACCES;
    g_auto(Descriptor) memory =
        target->proc && target->proc->pages >= 0 ? proc_open_file(target->proc, "mem", O_RDWR) : -1;
    int number = errno;
    if (target->proc && proc_is_gone(target->proc))
        return -1;
    errno = number;
    if (memory < 0)
        switches_note_closed(answering->session->switches);
    return g_steal_fd(&memory);
}

static GArray *list_loaded(const struct member *member)
{
    GArray *placements = g_array_new(FALSE, FALSE, sizeof(struct placement));

    for (guint i = 0; i < member->files->len; i++) {
        const struct module_file *file = member->files->pdata[i];
        struct arena_module module = arena_read_module(member->target->seen.arena, i);

        if (file && !module.unloaded)
            g_array_append_vals(
                placements, &(struct placement){file, module.control - image_module(file->image)->control},
                1);
    }
    return placements;
}

static void stay_present(void *rendezvous)
{
    rendezvous_stay_present(rendezvous, presence());
}

static bool is_mapped(const struct placement *placement, const GArray *mappings)
{
    for (guint i = 0; i < mappings->len; i++) {
        if (placement_is_at(placement, &g_array_index(mappings, struct mapping, i)))
            return true;
    }
    return false;
}

/* False if there have been more changes since, or if there is more to do. */
static bool set_switches(const struct answering *answering, struct member *member, const GArray *placements,
                         uint32_t changes)
{
    struct session *session = answering->session;
    struct switch_access access = {member->memory,
                                   member->target->seen.arena,
                                   changes,
                                   stay_present,
                                   answering->rendezvous,
                                   &member->switching,
                                   answering->answered_at,
                                   answering->switching == SWITCH_OFF};
    g_autoptr(GArray) mapped = g_array_new(FALSE, FALSE, sizeof(struct placement));

    if (answering->switching == SWITCH_NOTHING || member->memory < 0 || !member->target->proc)
        return true;
    uint64_t start = throttle_start();
    g_autoptr(GArray) mappings = proc_mappings(member->target->proc);
    session_note_loaded(session, member->target, placements);
    session_map_code(session, member->target, mappings);
    for (guint i = 0; i < placements->len; i++) {
        const struct placement *placement = &g_array_index(placements, struct placement, i);

        g_array_append_vals(mapped, placement, is_mapped(placement, mappings));
    }
    throttle_charge(&member->target->throttle, start);
    return switches_set(session->switches, &access, mapped, answering->switching == SWITCH_ON) <
           SWITCHES_OVERTAKEN;
}

bool member_answer(const struct answering *answering, struct member *member)
{
    if (!member->target || member->target->ended)
        return true;
    if (answering->switching == SWITCH_ON && !throttle_allows(&member->target->throttle))
        return false;
    uint32_t changes = arena_read_changes(member->target->seen.arena);
    g_autoptr(GArray) placements = list_loaded(member);

    if (!set_switches(answering, member, placements, changes))
        return false;
    session_tell_drain(answering->session, member->target);
    session_place(answering->session, member->target, placements);
    if (!member_unheard_modules(member))
        arena_acknowledge(member->target->seen.arena, member->changes = changes);
    return true;
}
