#include "collect/attach/attached_cti.h"

bool attached_switch_executable(struct attached_process *attached, bool is_last)
{
    struct session *session = attached->attachment->session;
    const struct mapped_module *executable =
        attached->may_have_switches ? process_memory_executable(attached->process_memory) : NULL;
    struct switch_access access = {.memory = attached->process_memory->memory,
                                   .arena = -1,
                                   .progress = &attached->switching,
                                   .is_last = is_last};
    g_autoptr(GArray) placements = g_array_new(FALSE, FALSE, sizeof(*executable));

    g_array_append_vals(placements, executable, executable != NULL);
    attached->is_unfinished = cti_patches_set(session->cti_patches, &access, placements,
                                              session->request.transfers && !is_last) == SWITCHES_UNFINISHED;
    return !attached->is_unfinished;
}

bool attached_switch_listed(struct attached_process *attached, const struct gate_list *gates, bool is_last)
{
    struct session *session = attached->attachment->session;
    struct switch_access access = {attached->process_memory->memory,
                                   gates->arena,
                                   gates->changes,
                                   control_writer_renew,
                                   attached->line,
                                   &attached->switching,
                                   attached->answered_at,
                                   is_last};
    bool on = session->request.transfers && !is_last;

    if (!attached->may_have_switches)
        return true;
    /* Or the last executions would be counted without their targets. */
    if (is_last && !control_writer_withdraw(attached->attachment->control_writer, attached->line, gates))
        return false;
    enum switch_outcome outcome = cti_patches_set(session->cti_patches, &access, gates->listed, on);
    if (on && outcome == SWITCHES_CHANGED)
        cti_patches_note_answer(session->cti_patches, attached->answered_at);
    attached->is_unfinished = outcome == SWITCHES_UNFINISHED;
    return outcome < SWITCHES_OVERTAKEN;
}
