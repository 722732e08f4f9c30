#include "collect/session/answer.h"

#include "collect/arena/arena_file.h"
#include "collect/arena/memory_allowance.h"
#include "collect/control/mapped_module.h"
#include "collect/session/process_code.h"
#include "collect/session/recorded_process.h"
#include "collect/session/round_schedule.h"

uint32_t answer_read_changes(const struct recorded_process *recorded)
{
    return recorded->state.arena < 0 ? 0 : arena_read_changes(recorded->state.arena);
}

bool answer_is_due(const struct recorded_process *recorded)
{
    return answer_read_changes(recorded) != recorded->answered_changes;
}

enum cti_outcome answer_prepare(struct session *session, struct recorded_process *recorded,
                                const struct answer *answer)
{
    if (answer->mappings) {
        process_code_note_loaded(session, recorded, answer->loaded);
        process_code_add_all(session, recorded, answer->mappings);
    }
    for (guint i = 0; answer->ebpf_modules && i < answer->ebpf_modules->len; i++)
        recorded->state.has_markers |= mapped_module_in(answer->ebpf_modules, i)->file->has_markers;
    /* After the code map, since the BPF programs put its generation on each tick. */
    process_code_tell_ebpf(session, recorded, answer->ebpf_modules);
    recorded_process_tell_trace_queue(session, recorded);
    /* Patching has its own slices and its own limit, so it is not charged. */
    if (answer->charged_since)
        throttle_charge(&recorded->throttle, answer->charged_since);
    return answer->cti ? cti_patches_apply(session->cti_patches, answer->cti) : CTI_UNCHANGED;
}

void answer_note_given(struct recorded_process *recorded, uint32_t changes)
{
    if (changes != recorded->answered_changes)
        g_debug("process %d is answered, up to change %u of its modules", recorded->state.pid, changes);
    recorded->answered_changes = changes;
}

static void expect_more_questions(struct session *session, struct recorded_process *recorded)
{
    session->quick_answers_until_ns = recorded->quick_answers_until_ns = now_ns() + NS_PER_SECOND;
}

void answer_growing_processes(struct session *session)
{
    uint64_t now = now_ns();

    for (guint i = 0; now < session->quick_answers_until_ns && i < session->recorded_processes->len; i++) {
        struct recorded_process *recorded = session->recorded_processes->pdata[i];

        if (now >= recorded->quick_answers_until_ns || !allowance_awaits_filters(recorded->state.arena))
            continue;
        allowance_answer(recorded->proc, recorded->state.arena, &recorded->throttle);
        expect_more_questions(session, recorded);
    }
}

bool answer_allowance(struct session *session, struct recorded_process *recorded)
{
    if (session->options->scope == SCOPE_COMMAND && allowance_awaits_filters(recorded->state.arena))
        expect_more_questions(session, recorded);
    if (allowance_renew(recorded->proc, recorded->state.arena, &recorded->throttle, session->request.session))
        return true;
    g_debug("process %d is told to stop counting, since its memory is running out", recorded->state.pid);
    /* Its counters are freed only once they are stored. */
    round_schedule_hurry(session);
    return false;
}

void answer_while_busy(void *data)
{
    struct session *session = data;

    if (now_ns() < MAX(session->next_poll_ns, session->next_late_answer_ns))
        return;
    if (session->renew_heartbeat)
        session->renew_heartbeat(session->heartbeat_data);
    for (guint i = 0; i < session->recorded_processes->len; i++) {
        struct recorded_process *recorded = session->recorded_processes->pdata[i];

        allowance_answer(recorded->proc, recorded->state.arena, &recorded->throttle);
    }
    session->next_late_answer_ns = now_ns() + SESSION_POLL_INTERVAL;
}
