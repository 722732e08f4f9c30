#include "collect/attach/attached_handshake.h"

#include "collect/attach/attached_arena.h"
#include "collect/kernel/probes.h"
#include "collect/session/answer.h"
#include "collect/session/recorded_process.h"

#define LONGEST_WAIT_FOR_GATES (2 * NS_PER_SECOND)

/* It goes on after a failure, and `error` gets the first. */
static bool attach_probes(const struct attached_process *attached, GError **error)
{
    struct probes *probes = ebpf_probes(attached->context->session->ebpf);
    const GArray *modules = attached->memory->modules;
    bool has_all = true;

    for (guint i = 0; i < modules->len; i++)
        has_all &= probes_attach(probes, mapped_module_in(modules, i)->file, has_all ? error : NULL);
    return has_all;
}

/*
 * Removes the modules whose semaphore is not raised, and returns how many. A raised semaphore also shows that
 * the gate is where the file says, and so is safe to write.
 */
static unsigned keep_raised(const struct attached_process *attached, GArray *modules)
{
    guint before = modules->len;

    for (guint i = before; i-- > 0;) {
        if (!process_memory_gate_is_raised(attached->memory, mapped_module_in(modules, i)))
            g_array_remove_index_fast(modules, i);
    }
    return before - modules->len;
}

/*
 * Turns the executable's sites on for --cti, and otherwise off. An executable is never unloaded, so this is
 * safe before the process has a request and after it. False if it is to be called again.
 */
static bool patch_executable(struct attached_process *attached, bool is_last)
{
    struct session *session = attached->context->session;
    const struct mapped_module *executable =
        attached->may_have_patches ? process_memory_executable(attached->memory) : NULL;
    g_autoptr(GArray) modules = mapped_modules_new();
    struct cti_task task = {
        .modules = modules,
        .on = session->request.transfers && !is_last,
        .is_last = is_last,
        .memory = attached->memory->fd,
        .progress = &attached->cti_progress,
        .arena = -1,
    };

    g_array_append_vals(modules, executable, executable != NULL);
    attached->is_unfinished = cti_patches_apply(session->cti_patches, &task) == CTI_UNFINISHED;
    return !attached->is_unfinished;
}

/* False if the modules have changed meanwhile, or if the patching needs another call. */
static bool prepare_and_acknowledge(struct attached_process *attached, struct answer answer,
                                    const struct gate_list *gates, bool is_last)
{
    struct session *session = attached->context->session;
    struct control_writer *writer = attached->context->control_writer;
    struct cti_task task = {
        .modules = gates->listed,
        .on = session->request.transfers && !is_last,
        .is_last = is_last,
        .memory = attached->memory->fd,
        .progress = &attached->cti_progress,
        .answered_at = attached->answered_at,
        .arena = gates->arena,
        .changes = gates->changes,
        .renew_heartbeat = control_connection_renew_heartbeat,
        .heartbeat_data = attached->connection,
    };

    answer.cti = attached->may_have_patches ? &task : NULL;
    /* The counting ends before the sites go off, or the last executions would be counted without targets. */
    if (answer.cti && is_last && !control_writer_withdraw(writer, attached->connection, gates))
        return false;
    enum cti_outcome outcome = answer_prepare(session, attached->recorded, &answer);

    if (task.on && outcome == CTI_CHANGED)
        cti_patches_note_answer(session->cti_patches, attached->answered_at);
    if (answer.cti)
        attached->is_unfinished = outcome == CTI_UNFINISHED;
    if (!cti_is_done(outcome) || !control_writer_update(writer, attached->connection, gates, is_last))
        return false;
    answer_note_given(attached->recorded, gates->changes);
    attached->gates_due_ns = 0;
    return true;
}

/* Looks for new modules and attaches their probes. */
static void scan(struct attached_process *attached)
{
    const GPtrArray *refusals = attached->memory->refusals;
    struct loss_counts *loss_counts = attached->context->session->loss_counts;
    g_autoptr(GError) error = NULL;

    process_memory_scan(attached->memory);
    if (!attach_probes(attached, &error))
        loss_counts_add(loss_counts, LOSS_UNREADABLE_MODULE, error->message, 1);
    for (; attached->refusals_counted < refusals->len; attached->refusals_counted++)
        loss_counts_add(loss_counts, LOSS_UNREADABLE_MODULE,
                        ((const GError *)refusals->pdata[attached->refusals_counted])->message, 1);
}

/*
 * Gives one answer. The last scan must have begun after `changes` was read, so that it saw those changes.
 * False if there have been more since, or if the patching needs another call.
 */
static bool update(struct attached_process *attached, uint32_t changes, bool is_last)
{
    g_autoptr(GArray) listed = mapped_modules_new();
    g_autoptr(GArray) unlisted = g_array_copy(attached->memory->modules);
    struct gate_list gates = {attached->recorded->state.arena, changes, listed, unlisted};
    struct arena_header header;

    if (gates.arena >= 0 && arena_read_header(gates.arena, &header, NULL)) {
        if (header.changes != changes)
            return false;
        attached_arena_sort_modules(attached, &header, &gates);
    } else if (gates.arena >= 0) {
        g_array_set_size(unlisted, 0);
    }
    g_autoptr(GArray) loaded = g_array_copy(listed);
    g_autoptr(GArray) all = g_array_append_vals(g_array_copy(listed), unlisted->data, unlisted->len);
    struct answer answer = {.mappings = attached->memory->mappings, .loaded = loaded, .ebpf_modules = all};

    keep_raised(attached, unlisted);
    unsigned lowered = keep_raised(attached, listed);
    if (!prepare_and_acknowledge(attached, answer, &gates, is_last))
        return false;
    if (lowered && !attached->has_lowered_gates && !proc_is_gone(attached->memory->proc)) {
        loss_counts_add(attached->context->session->loss_counts, LOSS_UNREADABLE_MODULE,
                        "the kernel did not raise its semaphore", lowered);
        attached->has_lowered_gates = true;
    }
    return true;
}

/* Scans and answers, again if the process has changed meanwhile. */
static bool catch_up(struct attached_process *attached, bool is_last)
{
    attached->is_unfinished = false;
    for (int attempt = 0; attempt < ANSWER_ATTEMPTS && !attached->is_unfinished; attempt++) {
        uint32_t changes = answer_read_changes(attached->recorded);
        struct control_process control;

        if (!process_memory_read_control(attached->memory, &control))
            return false;
        scan(attached);
        attached_arena_find(attached, control.arena);
        attached->arenas_made = control.arenas_made;
        if (update(attached, changes, is_last))
            return true;
    }
    return false;
}

/* Fails if some module has started and yet no gate is raised. */
static bool check_semaphores(const struct attached_process *attached, GError **error)
{
    const GArray *modules = attached->memory->modules;
    bool has_lowered = false;

    for (guint i = 0; i < modules->len; i++) {
        if (process_memory_gate_is_raised(attached->memory, mapped_module_in(modules, i)))
            return true;
        has_lowered |= process_memory_has_started(attached->memory, mapped_module_in(modules, i));
    }
    return !has_lowered || fail(error, DBMBPF_ERROR_UNSUPPORTED,
                                "the kernel attached the uprobes but did not raise their semaphores, as when "
                                "its file on overlayfs has been changed since it started; restart it");
}

bool attached_arm(struct attached_process *attached, uint32_t parent, GError **error)
{
    struct attach_context *context = attached->context;
    struct proc *proc = attached->memory->proc;
    g_auto(Descriptor) arena = -1;
    struct control_process control;

    if (!attach_probes(attached, error) || !check_semaphores(attached, error) ||
        !attached_read_control(attached, &control, error))
        return false;
    /* The process could lie about an earlier request, but would only make itself wait longer. */
    attached->may_have_patches |= control.request.transfers || context->session->request.transfers;
    if (!patch_executable(attached, false))
        return false;
    if (!is_our_session(attached, control.request.session)) {
        if (!attached_arena_clear_old(attached, control.arena, &arena, error))
            return false;
        control_writer_clear_failure(attached->memory);
    }
    attached->answered_at = processor_cycles();
    uint32_t epoch = process_memory_latest_epoch(attached->memory, control.epoch);

    attached->connection = control_writer_connect(context->control_writer, attached->memory, epoch,
                                                  attached->keeps_arena, error);
    if (!attached->connection)
        return false;

    g_autofree char *name = proc_thread_name(proc, proc->pid);
    attached->recorded =
        recorded_process_new(context->session, proc->pid, proc_ref(proc), g_steal_fd(&arena));
    attached->recorded->state.parent = parent;
    attached->recorded->thread_word_offset = control.thread_word_offset;
    attached->recorded->control = attached->memory->control;
    attached->recorded->first_epoch = epoch + 1;
    attached->gates_due_ns = now_ns() + LONGEST_WAIT_FOR_GATES;
    g_strlcpy(attached->recorded->state.name, name ? name : "", sizeof(attached->recorded->state.name));
    catch_up(attached, false);
    g_debug("process %d (%s) is armed", proc->pid, attached->recorded->state.name);
    return true;
}

/* Whether the process has an arena or changes that the collector has not seen. */
static bool is_behind(const struct attached_process *attached, const struct control_process *control)
{
    if (attached->recorded->state.arena < 0)
        return control->arena != 0;
    return answer_is_due(attached->recorded) || control->arenas_made != attached->arenas_made;
}

bool attached_awaits_gates(struct attached_process *attached)
{
    if (!attached->gates_due_ns || attached->recorded->ended)
        return false;
    /* Patching for --cti has a limit of its own. */
    if (attached->is_unfinished)
        attached->gates_due_ns = now_ns() + LONGEST_WAIT_FOR_GATES;
    if (now_ns() < attached->gates_due_ns)
        return true;
    g_autofree char *detail =
        g_strconcat(attached->recorded->state.name, ": its libraries kept changing", NULL);

    loss_counts_add(attached->context->session->loss_counts, LOSS_LATE, detail, 1);
    attached->gates_due_ns = 0;
    return false;
}

unsigned attached_answer(struct attached_process *attached, bool has_new_mapping)
{
    uint64_t now = processor_cycles();
    struct control_process control;

    if (!process_memory_read_control(attached->memory, &control))
        return CONTROL_OK;
    attached->is_short_of_memory |= !answer_allowance(attached->context->session, attached->recorded);
    if (has_new_mapping || attached->is_unfinished || attached->is_throttled || attached->gates_due_ns ||
        is_behind(attached, &control)) {
        uint64_t start = throttle_start();

        attached->is_throttled = !throttle_allows(&attached->recorded->throttle);
        if (attached->is_throttled)
            return control.failure;
        catch_up(attached, false);
        /* Patching has its own slices and its own limit. */
        if (!attached->is_unfinished)
            throttle_charge(&attached->recorded->throttle, start);
    }
    attached->answered_at = now;
    return control.failure;
}

static void disarm(struct attached_process *attached)
{
    struct control_process control;
    g_autoptr(GArray) none = mapped_modules_new();

    if (!process_memory_read_control(attached->memory, &control) ||
        (!is_behind(attached, &control) && update(attached, attached->recorded->answered_changes, true)) ||
        catch_up(attached, true))
        return;
    /*
     * The process keeps changing, so no gate is safe to write. Withdraw the request without any. The counting
     * stops when the probes are removed and the semaphores fall.
     */
    control_writer_update(attached->context->control_writer, attached->connection,
                          &(struct gate_list){.arena = -1, .listed = none}, true);
}

void attached_detach(struct attached_process *attached)
{
    struct attach_context *context = attached->context;

    if (!attached->recorded) {
        if (!attached->has_other_collector)
            control_writer_turn_away(context->control_writer, attached->memory);
        patch_executable(attached, true);
        return;
    }
    if (!attached->recorded->ended) {
        disarm(attached);
        patch_executable(attached, true);
    }
    control_writer_remove(context->control_writer, g_steal_pointer(&attached->connection));
    if (attached->recorded->state.arena < 0 && attached->must_have_arena)
        loss_counts_add(context->session->loss_counts, LOSS_UNREADABLE_PROCESS,
                        attached->why_no_arena ? attached->why_no_arena->message
                                               : "it ended before the collector could open its counters",
                        1);
    recorded_process_retire(context->session, g_steal_pointer(&attached->recorded));
}
