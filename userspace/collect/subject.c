#include "collect/subject.h"

#include "collect/allowance.h"
#include "collect/arena_file.h"
#include "collect/capability.h"
#include "collect/probes.h"
#include "collect/seccomp.h"
#include "collect/subject_switches.h"

#include <sys/file.h>

/* A process that waits makes no further change, so more attempts than this mean that it is not waiting. */
#define ATTEMPTS 4

struct subject *subject_new(struct attachment *attachment, struct remote *remote)
{
    struct subject *subject = g_new(struct subject, 1);

    *subject = (struct subject){.attachment = attachment, .remote = remote};
    return subject;
}

void subject_free(struct subject *subject)
{
    remote_free(subject->remote);
    g_clear_error(&subject->why_no_arena);
    g_free(subject);
}

static const struct placement *placement_at(const GArray *placements, guint index)
{
    return &g_array_index(placements, struct placement, index);
}

static bool is_our_session(const struct subject *subject, uint32_t session)
{
    return session == subject->attachment->session->request.session;
}

bool subject_has_request(const struct subject *subject)
{
    struct control_process control;

    return remote_read_control(subject->remote, &control) && is_our_session(subject, control.request.session);
}

bool subject_is_child_of_sandbox(const struct subject *subject)
{
    struct control_process control;

    return remote_read_control(subject->remote, &control) && control.makes_no_calls && !control.arena &&
           is_our_session(subject, control.request.session) &&
           (!subject->target || subject->target->seen.parent);
}

static bool check_failure(unsigned failure, GError **error)
{
    return failure == CONTROL_OK ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED, "%s", control_failure_text(failure));
}

static bool check_modules(const struct subject *subject, GError **error)
{
    const GArray *placements = subject->remote->placements;
    g_autoptr(GPtrArray) files = g_ptr_array_new();

    for (guint i = 0; i < placements->len; i++) {
        if (placement_at(placements, i)->file->uses_gs)
            return check_failure(CONTROL_USES_GS, error);
        g_ptr_array_add(files, (void *)placement_at(placements, i)->file);
    }
    return module_files_allow(files, &subject->attachment->session->request, error);
}

/* A new process is not locked yet by the collector that has its parent, but bears that one's signs. */
static bool is_promised_to_another(const struct subject *subject, const struct control_process *control)
{
    uint64_t now = __rdtsc();

    if (control->request.session)
        return !is_our_session(subject, control->request.session) && control->request.present_until > now;
    return subject->attachment->session->options->scope != SCOPE_PID &&
           mark_expiry(subject->remote->proc) > now;
}

static bool claim(struct subject *subject, const struct control_process *control, bool is_new, GError **error)
{
    subject->is_anothers = (is_new && is_promised_to_another(subject, control)) ||
                           flock(subject->remote->proc->directory, LOCK_EX | LOCK_NB) != 0;
    return !subject->is_anothers ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED,
                "another collector is already recording it; wait for that one to end, or stop it");
}

static bool check_sandbox(struct subject *subject, const struct control_process *control, GError **error)
{
    if (control->makes_no_calls)
        return check_failure(control->arena ? CONTROL_OK : CONTROL_SANDBOXED, error);
    return seccomp_check(subject->attachment->members, subject->remote->proc, &subject->keeps_arena, error);
}

static bool read_control(const struct subject *subject, struct control_process *control, GError **error)
{
    return remote_read_control(subject->remote, control) ||
           fail(error, DBMBPF_ERROR_DAMAGED, "its control block cannot be read; restart it");
}

bool subject_check(struct subject *subject, bool is_new, GError **error)
{
    struct control_process control;

    if (!read_control(subject, &control, error))
        return false;
    subject->is_anothers = control.launched;
    if (control.launched)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                    "it was started under 'dbmbpf record -- COMMAND', which keeps its switch; start it again "
                    "on its own");
    /* Memory may be there this time. */
    subject->is_checked = claim(subject, &control, is_new, error) &&
                          (control.failure == CONTROL_NO_MEMORY || check_failure(control.failure, error)) &&
                          check_modules(subject, error) && check_sandbox(subject, &control, error);
    return subject->is_checked;
}

static bool claim_arena(const struct subject *subject, int arena)
{
    return arena_owners_claim(subject->attachment->arena_owners, arena, subject->remote->proc->pid,
                              subject->attachment->session->targets);
}

/* Returns -1 if the process has none of its own. */
static int open_arena(const struct subject *subject, uint64_t address, GError **error)
{
    g_auto(Descriptor) arena = address ? remote_open_arena(subject->remote, address, error) : -1;
    struct arena_header header;

    return arena >= 0 && arena_read_header(arena, &header, error) && claim_arena(subject, arena)
               ? g_steal_fd(&arena)
               : -1;
}

/* One in which the request was not taken up may be that of a parent outside the recording. */
static void find_arena(struct subject *subject, uint64_t address)
{
    int *known = &subject->target->seen.arena;
    struct arena_header header;

    if (*known >= 0 && (!arena_read_header(*known, &header, NULL) || is_our_session(subject, header.session)))
        return;
    g_clear_error(&subject->why_no_arena);
    g_auto(Descriptor) arena = open_arena(subject, address, &subject->why_no_arena);
    if (*known < 0)
        *known = g_steal_fd(&arena);
    else if (arena >= 0)
        dup2(arena, *known);
}

static bool attach_probes(const struct subject *subject, GError **error)
{
    struct probes *probes = tracer_probes(subject->attachment->session->tracer);
    const GArray *placements = subject->remote->placements;
    bool has_all = true;

    for (guint i = 0; i < placements->len; i++)
        has_all &= probes_attach(probes, placement_at(placements, i)->file, has_all ? error : NULL);
    return has_all;
}

static const struct placement *find_placement(const GArray *placements, uint64_t control, guint *index)
{
    for (*index = 0; *index < placements->len; ++*index) {
        if (placement_control(placement_at(placements, *index)) == control)
            return placement_at(placements, *index);
    }
    return NULL;
}

static void learn_file(struct subject *subject, uint32_t index, const struct arena_module *entry,
                       const struct placement *placement)
{
    GPtrArray *files = subject->target->seen.files;

    if (index == files->len) {
        g_ptr_array_add(files, NULL);
        if (!placement && entry->counters_size && !(entry->unloaded && index < subject->old_modules))
            tally_add(subject->attachment->session->tally, LOSS_UNREADABLE_MODULE,
                      "it was unloaded before the collector could open it", 1);
    }
    if (placement && !files->pdata[index])
        files->pdata[index] = (void *)placement->file;
}

/*
 * Sorts the modules of the last scan by the arena's table. One that the table shows as unloaded may still be
 * mapped, and is then the same one as long as the process has always waited.
 */
static void read_table(struct subject *subject, const struct arena_header *header, struct gate_list *gates)
{
    const GArray *placements = subject->remote->placements;
    g_autofree struct arena_module *table =
        arena_read_table(gates->arena, offsetof(struct arena, modules), header->module_count, sizeof(*table));
    guint index;

    for (uint32_t i = 0; i < header->module_count; i++) {
        const struct placement *placement = find_placement(placements, table[i].control, &index);
        bool is_doubtful =
            table[i].unloaded && (i < subject->old_modules || header->losses[ARENA_LOST_WAITS]);

        learn_file(subject, i, &table[i], is_doubtful ? NULL : placement);
        if (placement && !table[i].unloaded && find_placement(gates->unlisted, table[i].control, &index)) {
            g_array_append_vals(gates->listed, placement, 1);
            g_array_remove_index_fast(gates->unlisted, index);
        }
    }
    if (is_our_session(subject, header->session))
        g_array_set_size(gates->unlisted, 0);
}

/* Returns how many had none. A raised semaphore also shows that the gate is where the file says. */
static unsigned keep_raised(const struct subject *subject, GArray *placements)
{
    guint before = placements->len;

    for (guint i = before; i-- > 0;) {
        if (!remote_gate_is_raised(subject->remote, placement_at(placements, i)))
            g_array_remove_index_fast(placements, i);
    }
    return before - placements->len;
}

static void tell_tracer(struct subject *subject, const struct gate_list *gates)
{
    struct session *session = subject->attachment->session;
    g_autoptr(GArray) placements = g_array_copy(gates->listed);

    g_array_append_vals(placements, gates->unlisted->data, gates->unlisted->len);
    session_note_loaded(session, subject->target, gates->listed);
    session_map_code(session, subject->target, subject->remote->mappings);
    session_place(session, subject->target, placements);
}

static void scan(struct subject *subject)
{
    const GPtrArray *refusals = subject->remote->refusals;
    struct tally *tally = subject->attachment->session->tally;
    g_autoptr(GError) error = NULL;

    remote_scan(subject->remote);
    if (!attach_probes(subject, &error))
        tally_add(tally, LOSS_UNREADABLE_MODULE, error->message, 1);
    for (; subject->refusals_tallied < refusals->len; subject->refusals_tallied++)
        tally_add(tally, LOSS_UNREADABLE_MODULE,
                  ((const GError *)refusals->pdata[subject->refusals_tallied])->message, 1);
}

/* The last scan must have begun after `changes` was read. False if there have been more since. */
static bool update(struct subject *subject, uint32_t changes, bool is_last)
{
    g_autoptr(GArray) listed = g_array_new(FALSE, FALSE, sizeof(struct placement));
    g_autoptr(GArray) unlisted = g_array_copy(subject->remote->placements);
    struct gate_list gates = {subject->target->seen.arena, changes, listed, unlisted};
    struct arena_header header;

    if (gates.arena >= 0 && arena_read_header(gates.arena, &header, NULL)) {
        if (header.changes != changes)
            return false;
        read_table(subject, &header, &gates);
    } else if (gates.arena >= 0) {
        g_array_set_size(unlisted, 0);
    }
    tell_tracer(subject, &gates);
    session_tell_drain(subject->attachment->session, subject->target);
    keep_raised(subject, unlisted);
    unsigned lowered = keep_raised(subject, listed);
    if (!subject_switch_listed(subject, &gates, is_last) ||
        !switchboard_update(subject->attachment->switchboard, subject->line, &gates, is_last))
        return false;
    subject->changes = changes;
    if (lowered && !subject->has_lowered_gates && !proc_is_gone(subject->remote->proc)) {
        tally_add(subject->attachment->session->tally, LOSS_UNREADABLE_MODULE,
                  "the kernel did not raise its semaphore", lowered);
        subject->has_lowered_gates = true;
    }
    return true;
}

static uint32_t current_changes(const struct subject *subject)
{
    int arena = subject->target->seen.arena;

    return arena < 0 ? 0 : arena_read_changes(arena);
}

static bool catch_up(struct subject *subject, bool is_last)
{
    subject->is_unfinished = false;
    for (int attempt = 0; attempt < ATTEMPTS && !subject->is_unfinished; attempt++) {
        uint32_t changes = current_changes(subject);
        struct control_process control;

        if (!remote_read_control(subject->remote, &control))
            return false;
        scan(subject);
        find_arena(subject, control.arena);
        subject->arenas_made = control.arenas_made;
        if (update(subject, changes, is_last))
            return true;
    }
    return false;
}

static bool check_semaphores(const struct subject *subject, GError **error)
{
    const GArray *placements = subject->remote->placements;
    bool has_lowered = false;

    for (guint i = 0; i < placements->len; i++) {
        if (remote_gate_is_raised(subject->remote, placement_at(placements, i)))
            return true;
        has_lowered |= remote_has_started(subject->remote, placement_at(placements, i));
    }
    return !has_lowered || fail(error, DBMBPF_ERROR_UNSUPPORTED,
                                "the kernel attached the uprobes but did not raise their semaphores, as when "
                                "its file on overlayfs has been changed since it started; restart it");
}

/* Returns false only with an error. */
static bool clear_old_arena(struct subject *subject, uint64_t address, int *arena, GError **error)
{
    struct arena_header header = {0};
    GError *failure = NULL;

    *arena = open_arena(subject, address, &failure);
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    if (*arena >= 0 && (!arena_read_header(*arena, &header, error) || !arena_clear_slots(*arena, error)))
        return false;
    subject->old_modules = header.module_count;
    /* It then waits, as with a new arena, until its libraries are switched on. */
    if (*arena >= 0 && subject->attachment->session->request.transfers)
        arena_acknowledge(*arena, header.changes - 1);
    return true;
}

bool subject_arm(struct subject *subject, uint32_t parent, GError **error)
{
    struct attachment *attachment = subject->attachment;
    struct proc *proc = subject->remote->proc;
    g_auto(Descriptor) arena = -1;
    struct control_process control;

    if (!attach_probes(subject, error) || !check_semaphores(subject, error) ||
        !read_control(subject, &control, error))
        return false;
    /* The process may lie about an earlier request, but then only waits longer itself. */
    subject->may_have_switches |= control.request.transfers || attachment->session->request.transfers;
    if (!subject_switch_executable(subject, false))
        return false;
    if (!is_our_session(subject, control.request.session)) {
        if (!clear_old_arena(subject, control.arena, &arena, error))
            return false;
        switchboard_clear_failure(subject->remote);
    }
    subject->answered_at = __rdtsc();
    subject->line = switchboard_connect(attachment->switchboard, subject->remote, control.epoch,
                                        subject->keeps_arena, error);
    if (!subject->line)
        return false;

    g_autofree char *name = proc_thread_name(proc, proc->pid);
    subject->target = session_add_target(attachment->session, proc->pid, proc_ref(proc), g_steal_fd(&arena));
    subject->target->seen.parent = parent;
    subject->target->thread_word_offset = control.thread_word_offset;
    subject->target->control = subject->remote->control;
    subject->target->first_epoch = control.epoch + 1;
    g_strlcpy(subject->target->seen.name, name ? name : "", sizeof(subject->target->seen.name));
    catch_up(subject, false);
    return true;
}

static bool is_behind(const struct subject *subject, const struct control_process *control)
{
    if (subject->target->seen.arena < 0)
        return control->arena != 0;
    return current_changes(subject) != subject->changes || control->arenas_made != subject->arenas_made;
}

unsigned subject_answer(struct subject *subject, bool has_news)
{
    uint64_t now = __rdtsc();
    struct control_process control;

    if (!remote_read_control(subject->remote, &control))
        return CONTROL_OK;
    subject->is_short_of_memory |=
        !allowance_renew(subject->remote->proc, subject->target->seen.arena, &subject->target->throttle,
                         subject->attachment->session->request.session);
    if (has_news || subject->is_unfinished || subject->is_put_off || is_behind(subject, &control)) {
        uint64_t start = throttle_start();

        subject->is_put_off = !throttle_allows(&subject->target->throttle);
        if (subject->is_put_off)
            return control.failure;
        catch_up(subject, false);
        /* Switching has slices and a limit of its own. */
        if (!subject->is_unfinished)
            throttle_charge(&subject->target->throttle, start);
    }
    subject->answered_at = now;
    return control.failure;
}

static void disarm(struct subject *subject)
{
    struct control_process control;
    g_autoptr(GArray) none = g_array_new(FALSE, FALSE, sizeof(struct placement));

    if (!remote_read_control(subject->remote, &control) ||
        (!is_behind(subject, &control) && update(subject, subject->changes, true)) || catch_up(subject, true))
        return;
    /* No gate is safe to write. The semaphores will fall. */
    switchboard_update(subject->attachment->switchboard, subject->line,
                       &(struct gate_list){.arena = -1, .listed = none}, true);
}

void subject_leave(struct subject *subject)
{
    struct attachment *attachment = subject->attachment;

    if (!subject->target) {
        if (!subject->is_anothers)
            switchboard_turn_away(attachment->switchboard, subject->remote);
        subject_switch_executable(subject, true);
        return;
    }
    if (!subject->target->ended) {
        disarm(subject);
        subject_switch_executable(subject, true);
    }
    switchboard_remove(attachment->switchboard, g_steal_pointer(&subject->line));
    if (subject->target->seen.arena < 0 && subject->must_have_arena)
        tally_add(attachment->session->tally, LOSS_UNREADABLE_PROCESS,
                  subject->why_no_arena ? subject->why_no_arena->message
                                        : "it ended before the collector could open its counters",
                  1);
    session_retire(attachment->session, g_steal_pointer(&subject->target));
}
