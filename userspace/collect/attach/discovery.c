/*
 * A process is found by the news of its fork, or by the record of its mapping an annotated file. With -p it
 * then waits for the collector, but not for long. `patience` is the time before which no process in the news
 * can have given up, and is how a process that has lost nothing is told from one that may have.
 */
#include "collect/attach/discovery_processes.h"

struct discovery *discovery_new(struct attachment *attachment, pid_t root)
{
    struct discovery *discovery = g_new(struct discovery, 1);

    *discovery = (struct discovery){
        .attachment = attachment,
        .session = attachment->session,
        .root = root,
        .attached_list = g_hash_table_new(NULL, NULL),
        .eager = g_hash_table_new(NULL, NULL),
        .left = g_ptr_array_new_with_free_func((GDestroyNotify)attached_free),
    };
    return discovery;
}

void discovery_free(struct discovery *discovery)
{
    g_hash_table_unref(discovery->attached_list);
    g_hash_table_unref(discovery->eager);
    g_ptr_array_unref(discovery->left);
    g_clear_error(&discovery->first_refusal);
    g_clear_error(&discovery->root_failure);
    g_free(discovery);
}

static void take_mapping(struct discovery *discovery, const struct new_mapping *news)
{
    struct watched_process *watched = watched_of(discovery, news->pid);
    const struct attached_process *attached = attached_of(discovery, news->pid);

    if (!watched || news->time_ns < watched->accounted_ns ||
        (attached && news->time_ns < attached->process_memory->scanned_ns))
        return;
    g_auto(Descriptor) file = new_mapping_open(news);
    if (file >= 0 && !code_files_is_annotated(discovery->session->code_files, file)) {
        if (attached && attached->recorded)
            session_add_code(discovery->session, attached->recorded, &news->mapping, file);
        return;
    }
    watched->is_annotated |= file >= 0;
    bool would_be_news = file >= 0 && !attached;
    if (!discovery_look_at(discovery, news->pid, LEAD_MAPPING) && would_be_news)
        discovery_miss(discovery, news->pid);
}

static void take_notification(struct discovery *discovery, pid_t pid)
{
    struct attached_process *attached = attached_of(discovery, pid);
    bool has_given_up = machine_cycles() >= discovery->patience;

    if (attached)
        attached->must_have_arena |= has_given_up && attached->recorded;
    if (is_alive(attached)) {
        discovery_advance(discovery, attached, false);
    } else if (!discovery_look_at(discovery, pid, LEAD_FORK) && has_given_up) {
        const struct watched_process *watched = watched_of(discovery, pid);

        if (watched && !watched->accounted_ns)
            discovery_miss(discovery, pid);
    }
}

static void take_departure(struct discovery *discovery, const struct watch_news *news)
{
    const struct watched_process *watched = watched_of(discovery, (pid_t)news->pid);
    struct attached_process *attached = attached_of(discovery, (pid_t)news->pid);

    if (watched && !watched->has_exited)
        return;
    if (attached && news->change == WATCH_EXITED) {
        discovery_drop_ended(discovery, attached);
    } else if (attached) {
        /* Its counters must be stored and cleared before it can come back. */
        discovery_drop(discovery, attached);
        session_flush(discovery->session);
    }
    watch_forget(discovery->attachment->process_watch, (pid_t)news->pid);
}

static void take_news(struct discovery *discovery, const struct watch_news *news)
{
    pid_t pid = (pid_t)news->pid;
    const struct watched_process *parent = watched_of(discovery, (pid_t)news->parent);
    struct watched_process *watched = watched_of(discovery, pid);
    struct attached_process *attached = attached_of(discovery, pid);

    if (news->change == WATCH_FORKED && watched && parent && parent->is_annotated && !is_alive(attached)) {
        watched->is_annotated = true;
        discovery_look_at(discovery, pid, LEAD_FORK);
    } else if (news->change == WATCH_MOVED_IN) {
        discovery_look_at(discovery, pid, LEAD_MOVE);
    } else if (news->change == WATCH_NOTIFIED) {
        take_notification(discovery, pid);
    } else if (news->change == WATCH_EXECED && attached && !is_alive(attached)) {
        discovery_drop_ended(discovery, attached);
    } else if (news->change == WATCH_EXITED || news->change == WATCH_MOVED_OUT) {
        take_departure(discovery, news);
    }
}

/* The order lets each record's process be known, and has an exit come after all the process's records. */
static void take_all_news(struct discovery *discovery)
{
    struct process_watch *process_watch = discovery->attachment->process_watch;
    uint64_t next_patience =
        patience_from_now(control_exec_mark_expiry(control_exec_mark(discovery->heartbeat_expiry)));
    g_autoptr(GArray) news = watch_take_news(process_watch, &discovery->overflowed);
    g_autoptr(GArray) mappings = mapping_feed_take(discovery->session->mapping_feed, &discovery->overflowed);

    watch_listen(process_watch);
    for (guint i = 0; i < mappings->len; i++)
        take_mapping(discovery, &g_array_index(mappings, struct new_mapping, i));
    for (guint i = 0; i < news->len; i++)
        take_news(discovery, &g_array_index(news, struct watch_news, i));
    discovery->patience = next_patience;
}

static void look_at_all(struct discovery *discovery)
{
    g_autoptr(GArray) pids = watch_list(discovery->attachment->process_watch);

    for (guint i = 0; i < pids->len; i++)
        discovery_look_at(discovery, g_array_index(pids, pid_t, i), LEAD_LIST);
}

static void recover(struct discovery *discovery)
{
    discovery->overflowed = !watch_recount(discovery->attachment->process_watch, NULL);
    if (discovery->phase == ARMING)
        loss_counts_add(discovery->session->loss_counts, LOSS_NEWS, NULL, 1);
    look_at_all(discovery);
}

static void advance_all(struct discovery *discovery)
{
    g_autoptr(GList) attached_list = g_hash_table_get_values(discovery->attached_list);

    for (const GList *link = attached_list; link; link = link->next)
        discovery_advance(discovery, link->data, false);
}

uint64_t discovery_update(struct discovery *discovery, bool polled)
{
    discovery_renew_heartbeat(discovery);
    take_all_news(discovery);
    if (polled && discovery->overflowed)
        recover(discovery);
    if (polled)
        advance_all(discovery);

    uint64_t next_ns = MIN(discovery_look_eagerly(discovery), discovery->next_renewal_ns);
    return watch_listen(discovery->attachment->process_watch) ? 0 : next_ns;
}

bool discovery_check(const struct discovery *discovery, GError **error)
{
    if (discovery->root_failure)
        g_propagate_error(error, g_error_copy(discovery->root_failure));
    return !discovery->root_failure;
}

/* The root comes before the marks, which must not disturb a collector that has it already. */
bool discovery_survey(struct discovery *discovery, GError **error)
{
    discovery->next_renewal_ns = UINT64_MAX;
    discovery_look_at(discovery, discovery->root, LEAD_LIST);
    if (!discovery_check(discovery, error))
        return false;
    discovery->next_renewal_ns = 0;
    look_at_all(discovery);
    return true;
}

void discovery_count(const struct discovery *discovery, unsigned *checked, unsigned *starting)
{
    g_autoptr(GList) attached_list = g_hash_table_get_values(discovery->attached_list);

    *checked = *starting = 0;
    for (const GList *link = attached_list; link; link = link->next)
        ++*(((const struct attached_process *)link->data)->is_checked ? checked : starting);
}

const GError *discovery_first_refusal(const struct discovery *discovery)
{
    return discovery->first_refusal;
}

void discovery_begin(struct discovery *discovery)
{
    g_autoptr(GArray) pids = watch_list(discovery->attachment->process_watch);

    discovery->phase = ARMING;
    for (guint i = 0; i < pids->len; i++) {
        struct attached_process *attached = attached_of(discovery, g_array_index(pids, pid_t, i));

        discovery_renew_heartbeat(discovery);
        if (attached)
            discovery_start(discovery, attached, false);
    }
    take_all_news(discovery);
    discovery->has_begun = true;
}

bool discovery_is_beginning(const struct discovery *discovery)
{
    g_autoptr(GList) attached_list = g_hash_table_get_values(discovery->attached_list);

    for (const GList *link = attached_list; link; link = link->next) {
        const struct attached_process *attached = link->data;

        if (attached->is_unfinished && !attached->recorded && !attached->was_new)
            return true;
    }
    return false;
}

static void drop_all(struct discovery *discovery)
{
    g_autoptr(GList) attached_list = g_hash_table_get_values(discovery->attached_list);

    for (const GList *link = attached_list; link; link = link->next) {
        struct attached_process *attached = link->data;

        if (!attached->recorded)
            discovery_start(discovery, attached, false);
        if (attached_of(discovery, pid_of(attached)))
            discovery_drop(discovery, attached);
    }
}

/* A program that has read its mark has also mapped its files, so it is in the news by then. */
void discovery_close(struct discovery *discovery)
{
    if (discovery->phase == ARMING) {
        take_all_news(discovery);
        advance_all(discovery);
    }
    discovery->phase = CLOSED;
    drop_all(discovery);
    watch_unmark(discovery->attachment->process_watch);
    take_all_news(discovery);
    drop_all(discovery);
}
