#include "collect/subject_switches.h"

void subject_switch_executable(struct subject *subject, bool on)
{
    const struct placement *executable =
        subject->may_have_switches ? remote_executable(subject->remote) : NULL;
    struct switch_access access = {.memory = subject->remote->memory, .arena = -1};

    if (executable)
        switches_set(subject->attachment->session->switches, &access, executable, on);
}

bool subject_switch_listed(struct subject *subject, const struct gate_list *gates, bool is_last)
{
    struct session *session = subject->attachment->session;
    struct switch_access access = {subject->remote->memory, gates->arena, gates->changes, switchboard_renew,
                                   subject->line};
    bool on = session->request.transfers && !is_last;

    if (!subject->may_have_switches)
        return true;
    /* Or the last executions would be counted without their targets. */
    if (is_last && !switchboard_withdraw(subject->attachment->switchboard, subject->line, gates))
        return false;
    enum switch_outcome outcome = switches_set_all(session->switches, &access, gates->listed, on);
    if (on && outcome == SWITCHES_CHANGED)
        switches_note_answer(session->switches, subject->answered_at);
    return outcome != SWITCHES_OVERTAKEN;
}
