#include "collect/attach/attached_process.h"

#include "collect/arena/allowance.h"
#include "collect/arena/arena_file.h"
#include "collect/attach/attached_cti.h"
#include "collect/kernel/capability.h"
#include "collect/kernel/probes.h"
#include "collect/kernel/seccomp.h"

#include <sys/file.h>

/* A process that waits makes no further change, so more attempts than this mean that it is not waiting. */
#define ATTEMPTS 4

struct attached_process *attached_new(struct attachment *attachment, struct process_memory *process_memory)
{
    struct attached_process *attached = g_new(struct attached_process, 1);

    *attached = (struct attached_process){.attachment = attachment, .process_memory = process_memory};
    return attached;
}

void attached_free(struct attached_process *attached)
{
    process_memory_free(attached->process_memory);
    g_clear_error(&attached->why_no_arena);
    g_free(attached);
}

static const struct mapped_module *placement_at(const GArray *placements, guint index)
{
    return &g_array_index(placements, struct mapped_module, index);
}

static bool is_our_session(const struct attached_process *attached, uint32_t session)
{
    return session == attached->attachment->session->request.session;
}

bool attached_has_request(const struct attached_process *attached)
{
    struct control_process control;

    return process_memory_read_control(attached->process_memory, &control) &&
           is_our_session(attached, control.request.session);
}

bool attached_is_child_of_sandbox(const struct attached_process *attached)
{
    struct control_process control;

    return process_memory_read_control(attached->process_memory, &control) && control.makes_no_calls &&
           !control.arena && is_our_session(attached, control.request.session) &&
           (!attached->recorded || attached->recorded->seen.parent);
}

static bool check_failure(unsigned failure, GError **error)
{
    return failure == CONTROL_OK ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED, "%s", control_failure_text(failure));
}

static bool check_modules(const struct attached_process *attached, GError **error)
{
    const GArray *placements = attached->process_memory->placements;
    g_autoptr(GPtrArray) files = g_ptr_array_new();

    for (guint i = 0; i < placements->len; i++) {
        if (placement_at(placements, i)->file->uses_counter_base)
            return check_failure(CONTROL_USES_COUNTER_BASE, error);
        g_ptr_array_add(files, (void *)placement_at(placements, i)->file);
    }
    return module_files_allow(files, &attached->attachment->session->request, error);
}

/* A new process is not locked yet by the collector that has its parent, but bears that one's signs. */
static bool is_promised_to_another(const struct attached_process *attached,
                                   const struct control_process *control)
{
    uint64_t now = machine_cycles();

    if (control->request.session)
        return !is_our_session(attached, control->request.session) && control->request.heartbeat_expiry > now;
    return attached->attachment->session->options->scope != SCOPE_PID &&
           exec_mark_expiry(attached->process_memory->proc) > now;
}

static bool claim(struct attached_process *attached, const struct control_process *control, bool is_new,
                  GError **error)
{
    attached->is_anothers = (is_new && is_promised_to_another(attached, control)) ||
                            flock(attached->process_memory->proc->directory, LOCK_EX | LOCK_NB) != 0;
    return !attached->is_anothers ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED,
                "another collector is already recording it; wait for that one to end, or stop it");
}

static bool check_sandbox(struct attached_process *attached, const struct control_process *control,
                          GError **error)
{
    if (control->makes_no_calls)
        return check_failure(control->arena ? CONTROL_OK : CONTROL_SANDBOXED, error);
    return seccomp_check(attached->attachment->process_watch, attached->process_memory->proc,
                         &attached->keeps_arena, error);
}

static bool read_control(const struct attached_process *attached, struct control_process *control,
                         GError **error)
{
    return process_memory_read_control(attached->process_memory, control) ||
           fail(error, DBMBPF_ERROR_DAMAGED, "its control block cannot be read; restart it");
}

bool attached_check(struct attached_process *attached, bool is_new, GError **error)
{
    struct control_process control;

    if (!read_control(attached, &control, error))
        return false;
    attached->is_anothers = control.launched;
    if (control.launched)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                    "it was started under 'dbmbpf record -- COMMAND', which keeps its switch; start it again "
                    "on its own");
    /* Memory may be there this time. */
    attached->is_checked = claim(attached, &control, is_new, error) &&
                           (control.failure == CONTROL_NO_MEMORY || check_failure(control.failure, error)) &&
                           check_modules(attached, error) && check_sandbox(attached, &control, error);
    return attached->is_checked;
}

static bool claim_arena(const struct attached_process *attached, int arena)
{
    return arena_owners_claim(attached->attachment->arena_owners, arena, attached->process_memory->proc->pid,
                              attached->attachment->session->recorded_processes);
}

/* Returns -1 if the process has none of its own. */
static int open_arena(const struct attached_process *attached, uint64_t address, GError **error)
{
    g_auto(Descriptor) arena =
        address ? process_memory_open_arena(attached->process_memory, address, error) : -1;
    struct arena_header header;

    return arena >= 0 && arena_read_header(arena, &header, error) && claim_arena(attached, arena)
               ? g_steal_fd(&arena)
               : -1;
}

/* One in which the request was not taken up may be that of a parent outside the recording. */
static void find_arena(struct attached_process *attached, uint64_t address)
{
    int *known = &attached->recorded->seen.arena;
    struct arena_header header;

    if (*known >= 0 &&
        (!arena_read_header(*known, &header, NULL) || is_our_session(attached, header.session)))
        return;
    g_clear_error(&attached->why_no_arena);
    g_auto(Descriptor) arena = open_arena(attached, address, &attached->why_no_arena);
    if (*known < 0)
        *known = g_steal_fd(&arena);
    else if (arena >= 0)
        dup2(arena, *known);
}

static bool attach_probes(const struct attached_process *attached, GError **error)
{
    struct probes *probes = ebpf_probes(attached->attachment->session->ebpf);
    const GArray *placements = attached->process_memory->placements;
    bool has_all = true;

    for (guint i = 0; i < placements->len; i++)
        has_all &= probes_attach(probes, placement_at(placements, i)->file, has_all ? error : NULL);
    return has_all;
}

static const struct mapped_module *find_placement(const GArray *placements, uint64_t control, guint *index)
{
    for (*index = 0; *index < placements->len; ++*index) {
        if (placement_control(placement_at(placements, *index)) == control)
            return placement_at(placements, *index);
    }
    return NULL;
}

static void learn_file(struct attached_process *attached, uint32_t index, const struct arena_module *entry,
                       const struct mapped_module *placement)
{
    GPtrArray *files = attached->recorded->seen.files;

    if (index == files->len) {
        g_ptr_array_add(files, NULL);
        if (!placement && entry->counters_size && !(entry->unloaded && index < attached->old_modules))
            loss_counts_add(attached->attachment->session->loss_counts, LOSS_UNREADABLE_MODULE,
                            "it was unloaded before the collector could open it", 1);
    }
    if (placement && !files->pdata[index])
        files->pdata[index] = (void *)placement->file;
}

/*
 * Sorts the modules of the last scan by the arena's table. One that the table shows as unloaded may still be
 * mapped, and is then the same one as long as the process has always waited.
 */
static void read_table(struct attached_process *attached, const struct arena_header *header,
                       struct gate_list *gates)
{
    const GArray *placements = attached->process_memory->placements;
    g_autofree struct arena_module *table =
        arena_read_table(gates->arena, offsetof(struct arena, modules), header->module_count, sizeof(*table));
    guint index;

    for (uint32_t i = 0; i < header->module_count; i++) {
        const struct mapped_module *placement = find_placement(placements, table[i].control, &index);
        bool is_doubtful =
            table[i].unloaded && (i < attached->old_modules || header->losses[ARENA_LOST_WAITS]);

        learn_file(attached, i, &table[i], is_doubtful ? NULL : placement);
        if (placement && !table[i].unloaded && find_placement(gates->unlisted, table[i].control, &index)) {
            g_array_append_vals(gates->listed, placement, 1);
            g_array_remove_index_fast(gates->unlisted, index);
        }
    }
    if (is_our_session(attached, header->session))
        g_array_set_size(gates->unlisted, 0);
}

/* Returns how many had none. A raised semaphore also shows that the gate is where the file says. */
static unsigned keep_raised(const struct attached_process *attached, GArray *placements)
{
    guint before = placements->len;

    for (guint i = before; i-- > 0;) {
        if (!process_memory_gate_is_raised(attached->process_memory, placement_at(placements, i)))
            g_array_remove_index_fast(placements, i);
    }
    return before - placements->len;
}

static void tell_ebpf(struct attached_process *attached, const struct gate_list *gates)
{
    struct session *session = attached->attachment->session;
    g_autoptr(GArray) placements = g_array_copy(gates->listed);

    g_array_append_vals(placements, gates->unlisted->data, gates->unlisted->len);
    session_note_loaded(session, attached->recorded, gates->listed);
    session_map_code(session, attached->recorded, attached->process_memory->mappings);
    session_place(session, attached->recorded, placements);
}

static void scan(struct attached_process *attached)
{
    const GPtrArray *refusals = attached->process_memory->refusals;
    struct loss_counts *loss_counts = attached->attachment->session->loss_counts;
    g_autoptr(GError) error = NULL;

    process_memory_scan(attached->process_memory);
    if (!attach_probes(attached, &error))
        loss_counts_add(loss_counts, LOSS_UNREADABLE_MODULE, error->message, 1);
    for (; attached->refusals_tallied < refusals->len; attached->refusals_tallied++)
        loss_counts_add(loss_counts, LOSS_UNREADABLE_MODULE,
                        ((const GError *)refusals->pdata[attached->refusals_tallied])->message, 1);
}

/* The last scan must have begun after `changes` was read. False if there have been more since. */
static bool update(struct attached_process *attached, uint32_t changes, bool is_last)
{
    g_autoptr(GArray) listed = g_array_new(FALSE, FALSE, sizeof(struct mapped_module));
    g_autoptr(GArray) unlisted = g_array_copy(attached->process_memory->placements);
    struct gate_list gates = {attached->recorded->seen.arena, changes, listed, unlisted};
    struct arena_header header;

    if (gates.arena >= 0 && arena_read_header(gates.arena, &header, NULL)) {
        if (header.changes != changes)
            return false;
        read_table(attached, &header, &gates);
    } else if (gates.arena >= 0) {
        g_array_set_size(unlisted, 0);
    }
    tell_ebpf(attached, &gates);
    session_tell_drain(attached->attachment->session, attached->recorded);
    keep_raised(attached, unlisted);
    unsigned lowered = keep_raised(attached, listed);
    if (!attached_switch_listed(attached, &gates, is_last) ||
        !control_writer_update(attached->attachment->control_writer, attached->line, &gates, is_last))
        return false;
    attached->changes = changes;
    if (lowered && !attached->has_lowered_gates && !proc_is_gone(attached->process_memory->proc)) {
        loss_counts_add(attached->attachment->session->loss_counts, LOSS_UNREADABLE_MODULE,
                        "the kernel did not raise its semaphore", lowered);
        attached->has_lowered_gates = true;
    }
    return true;
}

static uint32_t current_changes(const struct attached_process *attached)
{
    int arena = attached->recorded->seen.arena;

    return arena < 0 ? 0 : arena_read_changes(arena);
}

static bool catch_up(struct attached_process *attached, bool is_last)
{
    attached->is_unfinished = false;
    for (int attempt = 0; attempt < ATTEMPTS && !attached->is_unfinished; attempt++) {
        uint32_t changes = current_changes(attached);
        struct control_process control;

        if (!process_memory_read_control(attached->process_memory, &control))
            return false;
        scan(attached);
        find_arena(attached, control.arena);
        attached->arenas_made = control.arenas_made;
        if (update(attached, changes, is_last))
            return true;
    }
    return false;
}

static bool check_semaphores(const struct attached_process *attached, GError **error)
{
    const GArray *placements = attached->process_memory->placements;
    bool has_lowered = false;

    for (guint i = 0; i < placements->len; i++) {
        if (process_memory_gate_is_raised(attached->process_memory, placement_at(placements, i)))
            return true;
        has_lowered |= process_memory_has_started(attached->process_memory, placement_at(placements, i));
    }
    return !has_lowered || fail(error, DBMBPF_ERROR_UNSUPPORTED,
                                "the kernel attached the uprobes but did not raise their semaphores, as when "
                                "its file on overlayfs has been changed since it started; restart it");
}

/* Returns false only with an error. */
static bool clear_old_arena(struct attached_process *attached, uint64_t address, int *arena, GError **error)
{
    struct arena_header header = {0};
    GError *failure = NULL;

    *arena = open_arena(attached, address, &failure);
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    if (*arena >= 0 && (!arena_read_header(*arena, &header, error) || !arena_clear_slots(*arena, error)))
        return false;
    attached->old_modules = header.module_count;
    /* It then waits, as with a new arena, until its libraries are switched on. */
    if (*arena >= 0 && attached->attachment->session->request.transfers)
        arena_acknowledge(*arena, header.changes - 1);
    return true;
}

bool attached_arm(struct attached_process *attached, uint32_t parent, GError **error)
{
    struct attachment *attachment = attached->attachment;
    struct proc *proc = attached->process_memory->proc;
    g_auto(Descriptor) arena = -1;
    struct control_process control;

    if (!attach_probes(attached, error) || !check_semaphores(attached, error) ||
        !read_control(attached, &control, error))
        return false;
    /* The process may lie about an earlier request, but then only waits longer itself. */
    attached->may_have_switches |= control.request.transfers || attachment->session->request.transfers;
    if (!attached_switch_executable(attached, false))
        return false;
    if (!is_our_session(attached, control.request.session)) {
        if (!clear_old_arena(attached, control.arena, &arena, error))
            return false;
        control_writer_clear_failure(attached->process_memory);
    }
    attached->answered_at = machine_cycles();
    attached->line = control_writer_connect(attachment->control_writer, attached->process_memory,
                                            control.epoch, attached->keeps_arena, error);
    if (!attached->line)
        return false;

    g_autofree char *name = proc_thread_name(proc, proc->pid);
    attached->recorded =
        session_add_process(attachment->session, proc->pid, proc_ref(proc), g_steal_fd(&arena));
    attached->recorded->seen.parent = parent;
    attached->recorded->thread_word_offset = control.thread_word_offset;
    attached->recorded->control = attached->process_memory->control;
    attached->recorded->first_epoch = control.epoch + 1;
    g_strlcpy(attached->recorded->seen.name, name ? name : "", sizeof(attached->recorded->seen.name));
    catch_up(attached, false);
    return true;
}

static bool is_behind(const struct attached_process *attached, const struct control_process *control)
{
    if (attached->recorded->seen.arena < 0)
        return control->arena != 0;
    return current_changes(attached) != attached->changes || control->arenas_made != attached->arenas_made;
}

unsigned attached_answer(struct attached_process *attached, bool has_news)
{
    uint64_t now = machine_cycles();
    struct control_process control;

    if (!process_memory_read_control(attached->process_memory, &control))
        return CONTROL_OK;
    attached->is_short_of_memory |=
        !allowance_renew(attached->process_memory->proc, attached->recorded->seen.arena,
                         &attached->recorded->throttle, attached->attachment->session->request.session);
    if (has_news || attached->is_unfinished || attached->is_put_off || is_behind(attached, &control)) {
        uint64_t start = throttle_start();

        attached->is_put_off = !throttle_allows(&attached->recorded->throttle);
        if (attached->is_put_off)
            return control.failure;
        catch_up(attached, false);
        /* Switching has slices and a limit of its own. */
        if (!attached->is_unfinished)
            throttle_charge(&attached->recorded->throttle, start);
    }
    attached->answered_at = now;
    return control.failure;
}

static void disarm(struct attached_process *attached)
{
    struct control_process control;
    g_autoptr(GArray) none = g_array_new(FALSE, FALSE, sizeof(struct mapped_module));

    if (!process_memory_read_control(attached->process_memory, &control) ||
        (!is_behind(attached, &control) && update(attached, attached->changes, true)) ||
        catch_up(attached, true))
        return;
    /* No gate is safe to write. The semaphores will fall. */
    control_writer_update(attached->attachment->control_writer, attached->line,
                          &(struct gate_list){.arena = -1, .listed = none}, true);
}

void attached_leave(struct attached_process *attached)
{
    struct attachment *attachment = attached->attachment;

    if (!attached->recorded) {
        if (!attached->is_anothers)
            control_writer_turn_away(attachment->control_writer, attached->process_memory);
        attached_switch_executable(attached, true);
        return;
    }
    if (!attached->recorded->ended) {
        disarm(attached);
        attached_switch_executable(attached, true);
    }
    control_writer_remove(attachment->control_writer, g_steal_pointer(&attached->line));
    if (attached->recorded->seen.arena < 0 && attached->must_have_arena)
        loss_counts_add(attachment->session->loss_counts, LOSS_UNREADABLE_PROCESS,
                        attached->why_no_arena ? attached->why_no_arena->message
                                               : "it ended before the collector could open its counters",
                        1);
    session_retire(attachment->session, g_steal_pointer(&attached->recorded));
}
