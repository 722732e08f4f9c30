#include "collect/subject_switches.h"

bool subject_switch_executable(struct subject *subject, bool is_last)
{
    struct session *session = subject->attachment->session;
    const struct placement *executable =
        subject->may_have_switches ? remote_executable(subject->remote) : NULL;
    struct switch_access access = {
        .memory = subject->remote->memory, .arena = -1, .progress = &subject->switching, .is_last = is_last};
    g_autoptr(GArray) placements = g_array_new(FALSE, FALSE, sizeof(*executable));

    g_array_append_vals(placements, executable, executable != NULL);
    subject->is_unfinished = switches_set(session->switches, &access, placements,
                                          session->request.transfers && !is_last) == SWITCHES_UNFINISHED;
    return !subject->is_unfinished;
}

bool subject_switch_listed(struct subject *subject, const struct gate_list *gates, bool is_last)
{
    struct session *session = subject->attachment->session;
    struct switch_access access = {subject->remote->memory, gates->arena,  gates->changes,
                                   switchboard_renew,       subject->line, &subject->switching,
                                   subject->answered_at,    is_last};
    bool on = session->request.transfers && !is_last;

    if (!subject->may_have_switches)
        return true;
    /* Or the last executions would be counted without their targets. */
    if (is_last && !switchboard_withdraw(subject->attachment->switchboard, subject->line, gates))
        return false;
    enum switch_outcome outcome = switches_set(session->switches, &access, gates->listed, on);
    if (on && outcome == SWITCHES_CHANGED)
        switches_note_answer(session->switches, subject->answered_at);
    subject->is_unfinished = outcome == SWITCHES_UNFINISHED;
    return outcome < SWITCHES_OVERTAKEN;
}
