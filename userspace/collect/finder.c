/*
 * A process is found by the news of its fork, or by the record of its mapping an annotated file. With -p it
 * then waits for the collector, but not for long. `patience` is the time before which no process in the news
 * can have given up, and is how a process that has lost nothing is told from one that may have.
 */
#include "collect/finder.h"

#include "collect/capability.h"

/* The longest that the runtime waits, in time stamp counter cycles. */
#define LONGEST_WAIT (UINT64_C(1) << 32)
#define RENEWAL_INTERVAL (100 * NS_PER_MS)
/* Nothing announces a constructor, or a failure to arm. Looks thin out, and then leave it to the polls. */
#define SHORTEST_PAUSE (NS_PER_MS / 10)
#define EAGER_FOR NS_PER_SECOND

enum phase {
    SURVEYING,
    ARMING,
    CLOSED
};

struct finder {
    struct attachment *attachment;
    struct session *session;
    pid_t root;
    enum phase phase;
    GHashTable *subjects; /* by PID */
    GHashTable *eager;    /* the PIDs of those that are looked at between polls */
    GPtrArray *left;      /* at the close */
    uint64_t present_until;
    uint64_t next_renewal_ns;
    uint64_t patience;
    bool overflowed;
    GError *first_refusal;
    GError *root_failure;
};

struct finder *finder_new(struct attachment *attachment, pid_t root)
{
    struct finder *finder = g_new(struct finder, 1);

    *finder = (struct finder){
        .attachment = attachment,
        .session = attachment->session,
        .root = root,
        .subjects = g_hash_table_new(NULL, NULL),
        .eager = g_hash_table_new(NULL, NULL),
        .left = g_ptr_array_new_with_free_func((GDestroyNotify)subject_free),
    };
    return finder;
}

void finder_free(struct finder *finder)
{
    g_hash_table_unref(finder->subjects);
    g_hash_table_unref(finder->eager);
    g_ptr_array_unref(finder->left);
    g_clear_error(&finder->first_refusal);
    g_clear_error(&finder->root_failure);
    g_free(finder);
}

static pid_t pid_of(const struct subject *subject)
{
    return subject->remote->proc->pid;
}

static struct member *member_of(const struct finder *finder, pid_t pid)
{
    return members_find(finder->attachment->members, pid);
}

static struct subject *subject_of(const struct finder *finder, pid_t pid)
{
    return g_hash_table_lookup(finder->subjects, GINT_TO_POINTER(pid));
}

static bool is_alive(const struct subject *subject)
{
    return subject && !proc_is_gone(subject->remote->proc);
}

static void stay_present(struct finder *finder)
{
    if (finder->phase == CLOSED || now_ns() < finder->next_renewal_ns)
        return;
    finder->present_until = presence();
    if (finder->root)
        members_mark(finder->attachment->members, finder->present_until);
    switchboard_stay_present(finder->attachment->switchboard);
    finder->next_renewal_ns = now_ns() + RENEWAL_INTERVAL;
}

static uint64_t patience_from_now(uint64_t expiry)
{
    return MIN(expiry, __rdtsc() + LONGEST_WAIT);
}

static void miss(struct finder *finder, pid_t pid)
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

static void drop(struct finder *finder, struct subject *subject)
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

static void drop_ended(struct finder *finder, struct subject *subject)
{
    if (subject->target)
        session_end_target(finder->session, subject->target);
    else if (!subject_has_request(subject) && __rdtsc() >= subject->waits_until)
        miss(finder, pid_of(subject));
    drop(finder, subject);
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

    if (proc_is_gone(subject->remote->proc)) {
        drop_ended(finder, subject);
        return;
    }
    note_refusal(finder, pid_of(subject), name, reason);
    drop(finder, subject);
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
        refuse(finder, subject, error);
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

static void start(struct finder *finder, struct subject *subject, bool is_new)
{
    struct remote *remote = subject->remote;
    uint64_t patience = finder->root ? patience_from_now(mark_expiry(remote->proc)) : 0;
    g_autoptr(GError) error = NULL;

    if (!remote->placements->len && remote->refusals->len) {
        refuse(finder, subject, remote->refusals->pdata[0]);
    } else if (!remote_find_control(remote)) {
        subject->waits_until = patience;
    } else if (finder->phase == CLOSED) {
        subject->is_anothers = !finder->root && !subject_has_request(subject);
    } else if (!subject->is_checked &&
               (!subject_check(subject, is_new, &error) || !make_room(finder, &error))) {
        refuse(finder, subject, error);
    } else if (finder->phase == ARMING) {
        subject->waits_until = MIN(subject->waits_until, patience);
        arm(finder, subject, is_new);
    }
}

static void answer(struct finder *finder, struct subject *subject, bool has_news)
{
    unsigned failure = subject_answer(subject, has_news);
    struct member *member = member_of(finder, pid_of(subject));

    if (failure == CONTROL_OK)
        return;
    /* The parent's arena counts the children that its sandbox stops. */
    if (failure != CONTROL_SANDBOXED || subject->target->seen.arena >= 0 || !subject->target->seen.parent)
        tally_add(finder->session->tally, loss_name_of_failure(failure), subject->target->seen.name, 1);
    if (pid_of(subject) == finder->root && finder->session->targets_ever == 1 &&
        subject->target->seen.arena < 0 && !finder->root_failure)
        fail(&finder->root_failure, DBMBPF_ERROR_UNSUPPORTED, "%s", control_failure_text(failure));
    if (member)
        member->is_refused = true;
    subject->must_have_arena = false;
    drop(finder, subject);
}

/* Any of these may drop the subject. */
static void advance(struct finder *finder, struct subject *subject, bool has_news)
{
    if (subject->target ? subject->target->ended : proc_is_gone(subject->remote->proc)) {
        drop_ended(finder, subject);
    } else if (subject->target) {
        answer(finder, subject, has_news);
    } else {
        if (has_news)
            remote_scan(subject->remote);
        start(finder, subject, finder->phase != SURVEYING);
    }
}

/* NULL unless it is an annotated member with memory of its own. */
static struct remote *open_member(struct finder *finder, pid_t pid)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Remote) remote = remote_open(pid, finder->session->code_files, &error);
    struct member *member = member_of(finder, pid);
    struct member_thread threads;

    if (!remote) {
        if (error->code != DBMBPF_ERROR_NOT_FOUND && error->code != DBMBPF_ERROR_USAGE &&
            (pid == finder->root || member->is_annotated))
            note_refusal(finder, pid, NULL, error);
        return NULL;
    }
    remote_scan(remote);
    if (remote->scanned_ns)
        member->is_annotated = remote->placements->len || remote->refusals->len;
    return member->is_annotated && members_inspect(finder->attachment->members, remote->proc, &threads) &&
                   !threads.borrows_memory && !proc_is_gone(remote->proc)
               ? g_steal_pointer(&remote)
               : NULL;
}

/* Returns whether an annotated process was there. It may have run since `waits_until`, if it is new. */
static bool look_at(struct finder *finder, pid_t pid, bool is_new, uint64_t waits_until)
{
    struct subject *subject = subject_of(finder, pid);

    stay_present(finder);
    if (is_alive(subject)) {
        advance(finder, subject, true);
        return true;
    }
    if (subject)
        drop_ended(finder, subject);

    const struct member *member = member_of(finder, pid);
    struct remote *remote = member && !member->has_exited ? open_member(finder, pid) : NULL;
    if (!remote)
        return false;
    subject = subject_new(finder->attachment, remote);
    subject->waits_until = waits_until;
    g_hash_table_insert(finder->subjects, GINT_TO_POINTER(pid), subject);
    make_eager(finder, subject);
    start(finder, subject, is_new && finder->phase != SURVEYING);
    return true;
}

static void take_mapping(struct finder *finder, const struct new_mapping *news)
{
    struct member *member = member_of(finder, news->pid);
    const struct subject *subject = subject_of(finder, news->pid);

    if (!member || news->time_ns < member->accounted_ns ||
        (subject && news->time_ns < subject->remote->scanned_ns))
        return;
    g_auto(Descriptor) file = new_mapping_open(news);
    if (file >= 0 && !code_files_is_annotated(finder->session->code_files, file)) {
        if (subject && subject->target)
            session_add_code(finder->session, subject->target, &news->mapping, file);
        return;
    }
    uint64_t patience = finder->root ? finder->patience : 0;
    member->is_annotated |= file >= 0;
    if (!look_at(finder, news->pid, true, patience) && file >= 0 && !subject)
        miss(finder, news->pid);
}

static void take_notification(struct finder *finder, pid_t pid)
{
    struct subject *subject = subject_of(finder, pid);
    bool has_given_up = __rdtsc() >= finder->patience;

    if (subject)
        subject->must_have_arena |= has_given_up && subject->target;
    if (is_alive(subject)) {
        advance(finder, subject, false);
    } else if (!look_at(finder, pid, true, 0) && has_given_up) {
        const struct member *member = member_of(finder, pid);

        if (member && !member->accounted_ns)
            miss(finder, pid);
    }
}

static void take_departure(struct finder *finder, const struct member_news *news)
{
    const struct member *member = member_of(finder, (pid_t)news->pid);
    struct subject *subject = subject_of(finder, (pid_t)news->pid);

    if (member && !member->has_exited)
        return;
    if (subject && news->change == MEMBER_EXITED) {
        drop_ended(finder, subject);
    } else if (subject) {
        /* Its counters must be stored and cleared before it can come back. */
        drop(finder, subject);
        session_flush(finder->session);
    }
    members_forget(finder->attachment->members, (pid_t)news->pid);
}

static void take_news(struct finder *finder, const struct member_news *news)
{
    pid_t pid = (pid_t)news->pid;
    const struct member *parent = member_of(finder, (pid_t)news->parent);
    struct member *member = member_of(finder, pid);
    struct subject *subject = subject_of(finder, pid);

    if (news->change == MEMBER_FORKED && member && parent && parent->is_annotated && !is_alive(subject)) {
        member->is_annotated = true;
        look_at(finder, pid, true, 0);
    } else if (news->change == MEMBER_MOVED_IN) {
        look_at(finder, pid, false, 0);
    } else if (news->change == MEMBER_NOTIFIED) {
        take_notification(finder, pid);
    } else if (news->change == MEMBER_EXECED && subject && !is_alive(subject)) {
        drop_ended(finder, subject);
    } else if (news->change == MEMBER_EXITED || news->change == MEMBER_MOVED_OUT) {
        take_departure(finder, news);
    }
}

/* The order lets each record's process be known, and has an exit come after all the process's records. */
static void take_all_news(struct finder *finder)
{
    struct members *members = finder->attachment->members;
    uint64_t next_patience = patience_from_now(control_mark_expiry(control_mark(finder->present_until)));
    g_autoptr(GArray) news = members_take_news(members, &finder->overflowed);
    g_autoptr(GArray) mappings = mapping_feed_take(finder->session->mapping_feed, &finder->overflowed);

    members_listen(members);
    for (guint i = 0; i < mappings->len; i++)
        take_mapping(finder, &g_array_index(mappings, struct new_mapping, i));
    for (guint i = 0; i < news->len; i++)
        take_news(finder, &g_array_index(news, struct member_news, i));
    finder->patience = next_patience;
}

static void look_at_all(struct finder *finder)
{
    g_autoptr(GArray) pids = members_list(finder->attachment->members);

    for (guint i = 0; i < pids->len; i++)
        look_at(finder, g_array_index(pids, pid_t, i), true, 0);
}

static void recover(struct finder *finder)
{
    finder->overflowed = !members_recount(finder->attachment->members, NULL);
    if (finder->phase == ARMING)
        tally_add(finder->session->tally, LOSS_NEWS, NULL, 1);
    look_at_all(finder);
}

static uint64_t look_eagerly(struct finder *finder)
{
    g_autoptr(GList) pids = g_hash_table_get_keys(finder->eager);
    uint64_t next_ns = UINT64_MAX;

    for (const GList *link = pids; link; link = link->next) {
        struct subject *subject = g_hash_table_lookup(finder->subjects, link->data);
        uint64_t now = now_ns();
        uint64_t age = now - subject->eager_since_ns;

        if (age > EAGER_FOR || (subject->target && subject->target->seen.arena >= 0)) {
            g_hash_table_remove(finder->eager, link->data);
            continue;
        }
        bool is_due = now >= subject->next_look_ns;
        if (is_due)
            subject->next_look_ns = now + MAX(SHORTEST_PAUSE, age / 4);
        next_ns = MIN(next_ns, subject->next_look_ns);
        if (is_due)
            advance(finder, subject, false);
    }
    return next_ns;
}

static void advance_all(struct finder *finder)
{
    g_autoptr(GList) subjects = g_hash_table_get_values(finder->subjects);

    for (const GList *link = subjects; link; link = link->next)
        advance(finder, link->data, false);
}

uint64_t finder_update(struct finder *finder, bool polled)
{
    stay_present(finder);
    take_all_news(finder);
    if (polled && finder->overflowed)
        recover(finder);
    if (polled)
        advance_all(finder);

    uint64_t next_ns = MIN(look_eagerly(finder), finder->next_renewal_ns);
    return members_listen(finder->attachment->members) ? 0 : next_ns;
}

bool finder_check(const struct finder *finder, GError **error)
{
    if (finder->root_failure)
        g_propagate_error(error, g_error_copy(finder->root_failure));
    return !finder->root_failure;
}

/* The root comes before the marks, which must not disturb a collector that has it already. */
bool finder_survey(struct finder *finder, GError **error)
{
    finder->next_renewal_ns = UINT64_MAX;
    look_at(finder, finder->root, false, 0);
    if (!finder_check(finder, error))
        return false;
    finder->next_renewal_ns = 0;
    look_at_all(finder);
    return true;
}

void finder_count(const struct finder *finder, unsigned *checked, unsigned *starting)
{
    g_autoptr(GList) subjects = g_hash_table_get_values(finder->subjects);

    *checked = *starting = 0;
    for (const GList *link = subjects; link; link = link->next)
        ++*(((const struct subject *)link->data)->is_checked ? checked : starting);
}

const GError *finder_first_refusal(const struct finder *finder)
{
    return finder->first_refusal;
}

void finder_begin(struct finder *finder)
{
    g_autoptr(GArray) pids = members_list(finder->attachment->members);

    finder->phase = ARMING;
    for (guint i = 0; i < pids->len; i++) {
        struct subject *subject = subject_of(finder, g_array_index(pids, pid_t, i));

        stay_present(finder);
        if (subject)
            start(finder, subject, false);
    }
}

static void drop_all(struct finder *finder)
{
    g_autoptr(GList) subjects = g_hash_table_get_values(finder->subjects);

    for (const GList *link = subjects; link; link = link->next) {
        struct subject *subject = link->data;

        if (!subject->target)
            start(finder, subject, false);
        if (subject_of(finder, pid_of(subject)))
            drop(finder, subject);
    }
}

/* A program that has read its mark has also mapped its files, so it is in the news by then. */
void finder_close(struct finder *finder)
{
    if (finder->phase == ARMING) {
        take_all_news(finder);
        advance_all(finder);
    }
    finder->phase = CLOSED;
    drop_all(finder);
    members_unmark(finder->attachment->members);
    take_all_news(finder);
    drop_all(finder);
}
