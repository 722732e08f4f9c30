#include "collect/attach/attached_process.h"

#include "collect/control/control_failure.h"
#include "collect/kernel/seccomp.h"

#include <sys/file.h>

struct attached_process *attached_new(struct attach_context *context, struct process_memory *memory)
{
    struct attached_process *attached = g_new(struct attached_process, 1);

    *attached = (struct attached_process){.context = context, .memory = memory};
    return attached;
}

void attached_free(struct attached_process *attached)
{
    process_memory_free(attached->memory);
    g_clear_error(&attached->why_no_arena);
    g_free(attached);
}

bool attached_has_request(const struct attached_process *attached)
{
    struct control_process control;

    return process_memory_read_control(attached->memory, &control) &&
           is_our_session(attached, control.request.session);
}

bool attached_is_child_of_sandbox(const struct attached_process *attached)
{
    struct control_process control;

    return process_memory_read_control(attached->memory, &control) && control.makes_no_calls &&
           !control.arena && is_our_session(attached, control.request.session) &&
           (!attached->recorded || attached->recorded->state.parent);
}

static bool check_failure(unsigned failure, GError **error)
{
    return failure == CONTROL_OK ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED, "%s", control_failure_text(failure));
}

static bool check_modules(const struct attached_process *attached, GError **error)
{
    const GArray *modules = attached->memory->modules;
    g_autoptr(GPtrArray) files = g_ptr_array_new();

    for (guint i = 0; i < modules->len; i++) {
        if (mapped_module_in(modules, i)->file->uses_counter_base)
            return check_failure(CONTROL_USES_COUNTER_BASE, error);
        g_ptr_array_add(files, (void *)mapped_module_in(modules, i)->file);
    }
    return module_files_allow(files, &attached->context->session->request, error);
}

/*
 * The collector that records a new process's parent has not locked the new one yet. But the process shows
 * that collector's request, if it was forked, or its exec mark. Marks count only if this collector sets none.
 */
static bool is_promised_to_another(const struct attached_process *attached,
                                   const struct control_process *control)
{
    uint64_t now = processor_cycles();

    if (control->request.session)
        return !is_our_session(attached, control->request.session) && control->request.heartbeat_expiry > now;
    return attached->context->session->options->scope != SCOPE_PID &&
           exec_mark_expiry(attached->memory->proc) > now;
}

/* The lock is on /proc/PID, so it needs no file and ends with the collector. */
static bool claim(struct attached_process *attached, const struct control_process *control, bool is_new,
                  GError **error)
{
    attached->has_other_collector = (is_new && is_promised_to_another(attached, control)) ||
                                    flock(attached->memory->proc->directory, LOCK_EX | LOCK_NB) != 0;
    return !attached->has_other_collector ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED,
                "another collector is already recording it; wait for that one to end, or stop it");
}

/* A process that got ready before it installed its filter makes no system call when armed. */
static bool check_sandbox(struct attached_process *attached, const struct control_process *control,
                          GError **error)
{
    if (control->makes_no_calls)
        return check_failure(control->arena ? CONTROL_OK : CONTROL_SANDBOXED, error);
    g_autoptr(GPtrArray) filters =
        process_watch_read_filters(attached->context->process_watch, attached->memory->proc);
    return seccomp_check(filters, &attached->keeps_arena, error);
}

bool attached_read_control(const struct attached_process *attached, struct control_process *control,
                           GError **error)
{
    return process_memory_read_control(attached->memory, control) ||
           fail(error, DBMBPF_ERROR_DAMAGED, "its control block cannot be read; restart it");
}

bool attached_check(struct attached_process *attached, bool is_new, GError **error)
{
    struct control_process control;

    if (!attached_read_control(attached, &control, error))
        return false;
    attached->has_other_collector = control.launched;
    if (control.launched)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                    "it was started under 'dbmbpf record -- COMMAND', which keeps its switch; start it again "
                    "on its own");
    /* An earlier failure stands, except a lack of memory, which may have passed. */
    attached->is_checked = claim(attached, &control, is_new, error) &&
                           (control.failure == CONTROL_NO_MEMORY || check_failure(control.failure, error)) &&
                           check_modules(attached, error) && check_sandbox(attached, &control, error);
    return attached->is_checked;
}
