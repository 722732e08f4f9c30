/* The part of the finder that takes one process from being found to being left. */
#include "collect/finder_subjects.h"
#include "collect/capability.h"

/* Each process costs a write, so with many they are renewed less often, though well before they lapse. */
#define RENEWAL_INTERVAL (100 * NS_PER_MS)
#define RENEWAL_INTERVAL_PER_PROCESS (4 * NS_PER_MS)
#define LONGEST_RENEWAL_INTERVAL (400 * NS_PER_MS)
/* Nothing announces a constructor, or a failure to arm. Looks thin out, and then leave it to the polls. */
#define SHORTEST_PAUSE (NS_PER_MS / 10)
#define EAGER_FOR NS_PER_SECOND

void finder_stay_present(struct finder *finder)
{
    if (finder->phase == CLOSED || now_ns() < finder->next_renewal_ns)
        return;
    finder->present_until = presence();
    if (finder->root)
        members_mark(finder->attachment->members, finder->present_until);
    switchboard_stay_present(finder->attachment->switchboard);
    finder->next_renewal_ns =
        now_ns() + CLAMP(g_hash_table_size(finder->subjects) * RENEWAL_INTERVAL_PER_PROCESS, RENEWAL_INTERVAL,
                         LONGEST_RENEWAL_INTERVAL);
}

void finder_miss(struct finder *finder, pid_t pid)
{
    struct member *member = member_of(finder, pid);

    if (finder->phase == ARMING)
        tally_add(finder->session->tally, LOSS_MISSED, NULL, 1);
    if (!finder->first_refusal)
        fail(&finder->first_refusal, DBMBPF_ERROR_NOT_FOUND,
             "it ended before it could be joined; record such a short program with 'dbmbpf record -- "
             "COMMAND'");
    if (member)
        member->accounted_ns = now_ns();
}

void finder_drop(struct finder *finder, struct subject *subject)
{
    pid_t pid = pid_of(subject);
    struct member *member = member_of(finder, pid);

    if (member)
        member->accounted_ns = MAX(member->accounted_ns, subject->remote->scanned_ns);
    g_hash_table_remove(finder->subjects, GINT_TO_POINTER(pid));
    g_hash_table_remove(finder->eager, GINT_TO_POINTER(pid));
    subject_leave(subject);
    if (finder->phase == CLOSED)
        g_ptr_array_add(finder->left, subject);
    else
        subject_free(subject);
}

void finder_drop_ended(struct finder *finder, struct subject *subject)
{
    if (subject->target)
        session_end_target(finder->session, subject->target);
    else if (!subject_has_request(subject) && __rdtsc() >= subject->waits_until)
        finder_miss(finder, pid_of(subject));
    finder_drop(finder, subject);
}

/* `name` may be NULL. */
static void note_refusal(struct finder *finder, pid_t pid, const char *name, const GError *reason)
{
    struct member *member = member_of(finder, pid);
    g_autofree char *detail = g_strdup_printf("%s: %.*s", name ? name : "a process",
                                              (int)strcspn(reason->message, ";"), reason->message);

    if (!member || member->is_refused || finder->phase == CLOSED)
        return;
    member->is_refused = true;
    tally_add(finder->session->tally, LOSS_REFUSED, detail, 1);
    if (!finder->first_refusal)
        finder->first_refusal = g_error_copy(reason);
    if (pid == finder->root && !finder->root_failure && finder->session->targets_ever == 0)
        finder->root_failure = g_error_copy(reason);
}

static void refuse(struct finder *finder, struct subject *subject, const GError *reason)
{
    g_autofree char *name = proc_thread_name(subject->remote->proc, pid_of(subject));
    struct member *member = member_of(finder, pid_of(subject));

    if (proc_is_gone(subject->remote->proc)) {
        finder_drop_ended(finder, subject);
        return;
    }
    if (member && subject_is_child_of_sandbox(subject))
        member->is_refused = true;
    note_refusal(finder, pid_of(subject), name, reason);
    finder_drop(finder, subject);
}

static void make_eager(struct finder *finder, struct subject *subject)
{
    subject->eager_since_ns = now_ns();
    subject->next_look_ns = subject->eager_since_ns + SHORTEST_PAUSE;
    g_hash_table_add(finder->eager, GINT_TO_POINTER(pid_of(subject)));
}

static void tally_late(struct finder *finder, const struct subject *subject, bool is_first_request)
{
    bool lacked_mark = finder->root && is_first_request && !subject->waits_until;
    g_autofree char *detail =
        g_strconcat(subject->target->seen.name,
                    lacked_mark ? ": its limit on file locks did not tell it to wait" : "", NULL);

    tally_add(finder->session->tally, LOSS_LATE, detail, 1);
}

static void arm(struct finder *finder, struct subject *subject, bool is_new)
{
    struct member *member = member_of(finder, pid_of(subject));
    const struct member *parent = member ? member_of(finder, member->parent) : NULL;
    uint32_t parent_id = member && member->recorded_as ? member->recorded_as
                         : parent                      ? parent->recorded_as
                                                       : 0;
    struct control_process before = {0};
    g_autoptr(GError) error = NULL;

    remote_read_control(subject->remote, &before);
    bool has_request = before.request.session == finder->session->request.session;
    if (!subject_arm(subject, parent_id, &error)) {
        if (error)
            refuse(finder, subject, error);
        else
            make_eager(finder, subject);
        return;
    }
    subject->must_have_arena |= !before.epoch && is_new && __rdtsc() < subject->waits_until;
    if (is_new && !has_request && !subject->must_have_arena)
        tally_late(finder, subject, !before.epoch);
    if (member) {
        member->recorded_as = subject->target->seen.id;
        member->is_refused = false;
    }
    make_eager(finder, subject);
}

static bool make_room(struct finder *finder, GError **error)
{
    unsigned unarmed = g_hash_table_size(finder->subjects) - finder->session->targets->len;

    return session_make_room(finder->session, unarmed, error);
}

void finder_start(struct finder *finder, struct subject *subject, bool is_new)
{
    struct remote *remote = subject->remote;
    uint64_t patience = finder->root ? patience_from_now(mark_expiry(remote->proc)) : 0;
    g_autoptr(GError) error = NULL;

    if (!remote->placements->len && remote->refusals->len) {
        refuse(finder, subject, remote->refusals->pdata[0]);
    } else if (!remote_find_control(remote)) {
        subject->waits_until = patience;
    } else if (finder->phase == CLOSED) {
        bool has_marked = finder->root && finder->present_until;

        subject->is_anothers = !has_marked && !subject_has_request(subject);
    } else if (!subject->is_checked &&
               (!subject_check(subject, is_new, &error) || !make_room(finder, &error))) {
        refuse(finder, subject, error);
    } else if (finder->phase == ARMING) {
        subject->waits_until = MIN(subject->waits_until, patience);
        subject->was_new = subject->is_unfinished ? subject->was_new : is_new;
        arm(finder, subject, subject->was_new);
    }
}

static void answer(struct finder *finder, struct subject *subject, bool has_news)
{
    unsigned failure = subject_answer(subject, has_news);
    struct member *member = member_of(finder, pid_of(subject));

    if (subject->is_unfinished && !subject->is_put_off)
        make_eager(finder, subject);
    if (failure == CONTROL_OK && !subject->is_short_of_memory)
        return;
    if (failure != CONTROL_OK && !subject_is_child_of_sandbox(subject))
        tally_add(finder->session->tally, loss_name_of_failure(failure), subject->target->seen.name, 1);
    if (pid_of(subject) == finder->root && finder->session->targets_ever == 1 &&
        subject->target->seen.arena < 0 && !finder->root_failure)
        fail(&finder->root_failure, DBMBPF_ERROR_UNSUPPORTED, "%s", control_failure_text(failure));
    if (member)
        member->is_refused = true;
    subject->must_have_arena = false;
    bool holds_memory = subject->is_short_of_memory;

    finder_drop(finder, subject);
    if (holds_memory)
        session_hurry(finder->session);
}

void finder_advance(struct finder *finder, struct subject *subject, bool has_news)
{
    if (subject->target ? subject->target->ended : proc_is_gone(subject->remote->proc)) {
        finder_drop_ended(finder, subject);
    } else if (subject->target) {
        answer(finder, subject, has_news);
    } else {
        if (has_news)
            remote_scan(subject->remote);
        finder_start(finder, subject, finder->has_begun);
    }
}

/* NULL unless it is an annotated member with memory of its own. */
static struct remote *open_member(struct finder *finder, pid_t pid, struct member_thread *threads)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Remote) remote = remote_open(pid, finder->session->code_files, &error);
    struct member *member = member_of(finder, pid);

    if (!remote) {
        if (error->code != DBMBPF_ERROR_NOT_FOUND && error->code != DBMBPF_ERROR_USAGE &&
            (pid == finder->root || member->is_annotated))
            note_refusal(finder, pid, NULL, error);
        return NULL;
    }
    remote_scan(remote);
    if (remote->scanned_ns)
        member->is_annotated = remote->placements->len || remote->refusals->len;
    return member->is_annotated && members_inspect(finder->attachment->members, remote->proc, threads) &&
                   !threads->borrows_memory && !proc_is_gone(remote->proc)
               ? g_steal_pointer(&remote)
               : NULL;
}

bool finder_look_at(struct finder *finder, pid_t pid, enum lead lead)
{
    struct subject *subject = subject_of(finder, pid);

    finder_stay_present(finder);
    if (is_alive(subject)) {
        finder_advance(finder, subject, true);
        return true;
    }
    if (subject)
        finder_drop_ended(finder, subject);

    const struct member *member = member_of(finder, pid);
    struct member_thread threads;
    struct remote *remote = member && !member->has_exited ? open_member(finder, pid, &threads) : NULL;
    if (!remote)
        return false;
    subject = subject_new(finder->attachment, remote);
    if (finder->root && (lead == LEAD_MAPPING || (lead == LEAD_FORK && threads.has_execed)))
        subject->waits_until = finder->patience;
    g_hash_table_insert(finder->subjects, GINT_TO_POINTER(pid), subject);
    make_eager(finder, subject);
    finder_start(finder, subject, finder->has_begun && lead != LEAD_MOVE);
    return true;
}

uint64_t finder_look_eagerly(struct finder *finder)
{
    g_autoptr(GList) pids = g_hash_table_get_keys(finder->eager);
    uint64_t next_ns = UINT64_MAX;

    for (const GList *link = pids; link; link = link->next) {
        struct subject *subject = g_hash_table_lookup(finder->subjects, link->data);
        uint64_t now = now_ns();
        uint64_t age = now - subject->eager_since_ns;

        if (!subject->is_unfinished &&
            (age > EAGER_FOR || (subject->target && subject->target->seen.arena >= 0))) {
            g_hash_table_remove(finder->eager, link->data);
            continue;
        }
        bool is_due = now >= subject->next_look_ns;
        if (is_due)
            subject->next_look_ns = now + MAX(SHORTEST_PAUSE, age / 4);
        next_ns = MIN(next_ns, subject->next_look_ns);
        if (is_due)
            finder_advance(finder, subject, false);
    }
    return next_ns;
}
