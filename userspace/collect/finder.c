/*
 * A process is found by the news of its fork, or by the record of its mapping an annotated file. With -p it
 * then waits for the collector, but not for long. `patience` is the time before which no process in the news
 * can have given up, and is how a process that has lost nothing is told from one that may have.
 */
#include "collect/finder_subjects.h"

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
    member->is_annotated |= file >= 0;
    bool would_be_news = file >= 0 && !subject;
    if (!finder_look_at(finder, news->pid, LEAD_MAPPING) && would_be_news)
        finder_miss(finder, news->pid);
}

static void take_notification(struct finder *finder, pid_t pid)
{
    struct subject *subject = subject_of(finder, pid);
    bool has_given_up = __rdtsc() >= finder->patience;

    if (subject)
        subject->must_have_arena |= has_given_up && subject->target;
    if (is_alive(subject)) {
        finder_advance(finder, subject, false);
    } else if (!finder_look_at(finder, pid, LEAD_FORK) && has_given_up) {
        const struct member *member = member_of(finder, pid);

        if (member && !member->accounted_ns)
            finder_miss(finder, pid);
    }
}

static void take_departure(struct finder *finder, const struct member_news *news)
{
    const struct member *member = member_of(finder, (pid_t)news->pid);
    struct subject *subject = subject_of(finder, (pid_t)news->pid);

    if (member && !member->has_exited)
        return;
    if (subject && news->change == MEMBER_EXITED) {
        finder_drop_ended(finder, subject);
    } else if (subject) {
        /* Its counters must be stored and cleared before it can come back. */
        finder_drop(finder, subject);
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
        finder_look_at(finder, pid, LEAD_FORK);
    } else if (news->change == MEMBER_MOVED_IN) {
        finder_look_at(finder, pid, LEAD_MOVE);
    } else if (news->change == MEMBER_NOTIFIED) {
        take_notification(finder, pid);
    } else if (news->change == MEMBER_EXECED && subject && !is_alive(subject)) {
        finder_drop_ended(finder, subject);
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
        finder_look_at(finder, g_array_index(pids, pid_t, i), LEAD_LIST);
}

static void recover(struct finder *finder)
{
    finder->overflowed = !members_recount(finder->attachment->members, NULL);
    if (finder->phase == ARMING)
        tally_add(finder->session->tally, LOSS_NEWS, NULL, 1);
    look_at_all(finder);
}

static void advance_all(struct finder *finder)
{
    g_autoptr(GList) subjects = g_hash_table_get_values(finder->subjects);

    for (const GList *link = subjects; link; link = link->next)
        finder_advance(finder, link->data, false);
}

uint64_t finder_update(struct finder *finder, bool polled)
{
    finder_stay_present(finder);
    take_all_news(finder);
    if (polled && finder->overflowed)
        recover(finder);
    if (polled)
        advance_all(finder);

    uint64_t next_ns = MIN(finder_look_eagerly(finder), finder->next_renewal_ns);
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
    finder_look_at(finder, finder->root, LEAD_LIST);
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

        finder_stay_present(finder);
        if (subject)
            finder_start(finder, subject, false);
    }
    take_all_news(finder);
    finder->has_begun = true;
}

bool finder_is_beginning(const struct finder *finder)
{
    g_autoptr(GList) subjects = g_hash_table_get_values(finder->subjects);

    for (const GList *link = subjects; link; link = link->next) {
        const struct subject *subject = link->data;

        if (subject->is_unfinished && !subject->target && !subject->was_new)
            return true;
    }
    return false;
}

static void drop_all(struct finder *finder)
{
    g_autoptr(GList) subjects = g_hash_table_get_values(finder->subjects);

    for (const GList *link = subjects; link; link = link->next) {
        struct subject *subject = link->data;

        if (!subject->target)
            finder_start(finder, subject, false);
        if (subject_of(finder, pid_of(subject)))
            finder_drop(finder, subject);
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
