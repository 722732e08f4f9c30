/* The part of the finder that takes one process from being found to being left. */
#include "collect/attach/discovery_processes.h"
#include "collect/kernel/capability.h"

/* Each process costs a write, so with many they are renewed less often, though well before they lapse. */
#define RENEWAL_INTERVAL (100 * NS_PER_MS)
#define RENEWAL_INTERVAL_PER_PROCESS (4 * NS_PER_MS)
#define LONGEST_RENEWAL_INTERVAL (400 * NS_PER_MS)
/* Nothing announces a constructor, or a failure to arm. Looks thin out, and then leave it to the polls. */
#define SHORTEST_PAUSE (NS_PER_MS / 10)
#define EAGER_FOR NS_PER_SECOND

void discovery_renew_heartbeat(struct discovery *discovery)
{
    if (discovery->phase == CLOSED || now_ns() < discovery->next_renewal_ns)
        return;
    discovery->heartbeat_expiry = heartbeat();
    if (discovery->root)
        watch_mark(discovery->attachment->process_watch, discovery->heartbeat_expiry);
    control_writer_renew_heartbeat(discovery->attachment->control_writer);
    discovery->next_renewal_ns =
        now_ns() + CLAMP(g_hash_table_size(discovery->attached_list) * RENEWAL_INTERVAL_PER_PROCESS,
                         RENEWAL_INTERVAL, LONGEST_RENEWAL_INTERVAL);
}

void discovery_miss(struct discovery *discovery, pid_t pid)
{
    struct watched_process *watched = watched_of(discovery, pid);

    if (discovery->phase == ARMING)
        loss_counts_add(discovery->session->loss_counts, LOSS_MISSED, NULL, 1);
    if (!discovery->first_refusal)
        fail(&discovery->first_refusal, DBMBPF_ERROR_NOT_FOUND,
             "it ended before it could be joined; record such a short program with 'dbmbpf record -- "
             "COMMAND'");
    if (watched)
        watched->accounted_ns = now_ns();
}

void discovery_drop(struct discovery *discovery, struct attached_process *attached)
{
    pid_t pid = pid_of(attached);
    struct watched_process *watched = watched_of(discovery, pid);

    if (watched)
        watched->accounted_ns = MAX(watched->accounted_ns, attached->process_memory->scanned_ns);
    g_hash_table_remove(discovery->attached_list, GINT_TO_POINTER(pid));
    g_hash_table_remove(discovery->eager, GINT_TO_POINTER(pid));
    attached_leave(attached);
    if (discovery->phase == CLOSED)
        g_ptr_array_add(discovery->left, attached);
    else
        attached_free(attached);
}

void discovery_drop_ended(struct discovery *discovery, struct attached_process *attached)
{
    if (attached->recorded)
        session_end_process(discovery->session, attached->recorded);
    else if (!attached_has_request(attached) && machine_cycles() >= attached->waits_until)
        discovery_miss(discovery, pid_of(attached));
    discovery_drop(discovery, attached);
}

/* `name` may be NULL. */
static void note_refusal(struct discovery *discovery, pid_t pid, const char *name, const GError *reason)
{
    struct watched_process *watched = watched_of(discovery, pid);
    g_autofree char *detail = g_strdup_printf("%s: %.*s", name ? name : "a process",
                                              (int)strcspn(reason->message, ";"), reason->message);

    if (!watched || watched->is_refused || discovery->phase == CLOSED)
        return;
    watched->is_refused = true;
    loss_counts_add(discovery->session->loss_counts, LOSS_REFUSED, detail, 1);
    if (!discovery->first_refusal)
        discovery->first_refusal = g_error_copy(reason);
    if (pid == discovery->root && !discovery->root_failure && discovery->session->processes_ever == 0)
        discovery->root_failure = g_error_copy(reason);
}

static void refuse(struct discovery *discovery, struct attached_process *attached, const GError *reason)
{
    g_autofree char *name = proc_thread_name(attached->process_memory->proc, pid_of(attached));
    struct watched_process *watched = watched_of(discovery, pid_of(attached));

    if (proc_is_gone(attached->process_memory->proc)) {
        discovery_drop_ended(discovery, attached);
        return;
    }
    if (watched && attached_is_child_of_sandbox(attached))
        watched->is_refused = true;
    note_refusal(discovery, pid_of(attached), name, reason);
    discovery_drop(discovery, attached);
}

static void make_eager(struct discovery *discovery, struct attached_process *attached)
{
    attached->eager_since_ns = now_ns();
    attached->next_look_ns = attached->eager_since_ns + SHORTEST_PAUSE;
    g_hash_table_add(discovery->eager, GINT_TO_POINTER(pid_of(attached)));
}

static void loss_counts_late(struct discovery *discovery, const struct attached_process *attached,
                             bool is_first_request)
{
    bool lacked_mark = discovery->root && is_first_request && !attached->waits_until;
    g_autofree char *detail =
        g_strconcat(attached->recorded->seen.name,
                    lacked_mark ? ": its limit on file locks did not tell it to wait" : "", NULL);

    loss_counts_add(discovery->session->loss_counts, LOSS_LATE, detail, 1);
}

static void arm(struct discovery *discovery, struct attached_process *attached, bool is_new)
{
    struct watched_process *watched = watched_of(discovery, pid_of(attached));
    const struct watched_process *parent = watched ? watched_of(discovery, watched->parent) : NULL;
    uint32_t parent_id = watched && watched->recorded_as ? watched->recorded_as
                         : parent                        ? parent->recorded_as
                                                         : 0;
    struct control_process before = {0};
    g_autoptr(GError) error = NULL;

    process_memory_read_control(attached->process_memory, &before);
    bool has_request = before.request.session == discovery->session->request.session;
    if (!attached_arm(attached, parent_id, &error)) {
        if (error)
            refuse(discovery, attached, error);
        else
            make_eager(discovery, attached);
        return;
    }
    attached->must_have_arena |= !before.epoch && is_new && machine_cycles() < attached->waits_until;
    if (is_new && !has_request && !attached->must_have_arena)
        loss_counts_late(discovery, attached, !before.epoch);
    if (watched) {
        watched->recorded_as = attached->recorded->seen.id;
        watched->is_refused = false;
    }
    make_eager(discovery, attached);
}

static bool make_room(struct discovery *discovery, GError **error)
{
    unsigned unarmed =
        g_hash_table_size(discovery->attached_list) - discovery->session->recorded_processes->len;

    return session_make_room(discovery->session, unarmed, error);
}

void discovery_start(struct discovery *discovery, struct attached_process *attached, bool is_new)
{
    struct process_memory *process_memory = attached->process_memory;
    uint64_t patience = discovery->root ? patience_from_now(exec_mark_expiry(process_memory->proc)) : 0;
    g_autoptr(GError) error = NULL;

    if (!process_memory->placements->len && process_memory->refusals->len) {
        refuse(discovery, attached, process_memory->refusals->pdata[0]);
    } else if (!process_memory_find_control(process_memory)) {
        attached->waits_until = patience;
    } else if (discovery->phase == CLOSED) {
        bool has_marked = discovery->root && discovery->heartbeat_expiry;

        attached->is_anothers = !has_marked && !attached_has_request(attached);
    } else if (!attached->is_checked &&
               (!attached_check(attached, is_new, &error) || !make_room(discovery, &error))) {
        refuse(discovery, attached, error);
    } else if (discovery->phase == ARMING) {
        attached->waits_until = MIN(attached->waits_until, patience);
        attached->was_new = attached->is_unfinished ? attached->was_new : is_new;
        arm(discovery, attached, attached->was_new);
    }
}

static void answer(struct discovery *discovery, struct attached_process *attached, bool has_news)
{
    unsigned failure = attached_answer(attached, has_news);
    struct watched_process *watched = watched_of(discovery, pid_of(attached));

    if (attached->is_unfinished && !attached->is_put_off)
        make_eager(discovery, attached);
    if (failure == CONTROL_OK && !attached->is_short_of_memory)
        return;
    if (failure != CONTROL_OK && !attached_is_child_of_sandbox(attached))
        loss_counts_add(discovery->session->loss_counts, loss_name_of_failure(failure),
                        attached->recorded->seen.name, 1);
    if (pid_of(attached) == discovery->root && discovery->session->processes_ever == 1 &&
        attached->recorded->seen.arena < 0 && !discovery->root_failure)
        fail(&discovery->root_failure, DBMBPF_ERROR_UNSUPPORTED, "%s", control_failure_text(failure));
    if (watched)
        watched->is_refused = true;
    attached->must_have_arena = false;
    bool holds_memory = attached->is_short_of_memory;

    discovery_drop(discovery, attached);
    if (holds_memory)
        session_hurry(discovery->session);
}

void discovery_advance(struct discovery *discovery, struct attached_process *attached, bool has_news)
{
    if (attached->recorded ? attached->recorded->ended : proc_is_gone(attached->process_memory->proc)) {
        discovery_drop_ended(discovery, attached);
    } else if (attached->recorded) {
        answer(discovery, attached, has_news);
    } else {
        if (has_news)
            process_memory_scan(attached->process_memory);
        discovery_start(discovery, attached, discovery->has_begun);
    }
}

/* NULL unless it is an annotated member with memory of its own. */
static struct process_memory *open_watch(struct discovery *discovery, pid_t pid, struct watch_thread *threads)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(ProcessMemory) process_memory =
        process_memory_open(pid, discovery->session->code_files, &error);
    struct watched_process *watched = watched_of(discovery, pid);

    if (!process_memory) {
        if (error->code != DBMBPF_ERROR_NOT_FOUND && error->code != DBMBPF_ERROR_USAGE &&
            (pid == discovery->root || watched->is_annotated))
            note_refusal(discovery, pid, NULL, error);
        return NULL;
    }
    process_memory_scan(process_memory);
    if (process_memory->scanned_ns)
        watched->is_annotated = process_memory->placements->len || process_memory->refusals->len;
    return watched->is_annotated &&
                   watch_inspect(discovery->attachment->process_watch, process_memory->proc, threads) &&
                   !threads->shares_memory && !proc_is_gone(process_memory->proc)
               ? g_steal_pointer(&process_memory)
               : NULL;
}

bool discovery_look_at(struct discovery *discovery, pid_t pid, enum lead lead)
{
    struct attached_process *attached = attached_of(discovery, pid);

    discovery_renew_heartbeat(discovery);
    if (is_alive(attached)) {
        discovery_advance(discovery, attached, true);
        return true;
    }
    if (attached)
        discovery_drop_ended(discovery, attached);

    const struct watched_process *watched = watched_of(discovery, pid);
    struct watch_thread threads;
    struct process_memory *process_memory =
        watched && !watched->has_exited ? open_watch(discovery, pid, &threads) : NULL;
    if (!process_memory)
        return false;
    attached = attached_new(discovery->attachment, process_memory);
    if (discovery->root && (lead == LEAD_MAPPING || (lead == LEAD_FORK && threads.has_execed)))
        attached->waits_until = discovery->patience;
    g_hash_table_insert(discovery->attached_list, GINT_TO_POINTER(pid), attached);
    make_eager(discovery, attached);
    discovery_start(discovery, attached, discovery->has_begun && lead != LEAD_MOVE);
    return true;
}

uint64_t discovery_look_eagerly(struct discovery *discovery)
{
    g_autoptr(GList) pids = g_hash_table_get_keys(discovery->eager);
    uint64_t next_ns = UINT64_MAX;

    for (const GList *link = pids; link; link = link->next) {
        struct attached_process *attached = g_hash_table_lookup(discovery->attached_list, link->data);
        uint64_t now = now_ns();
        uint64_t age = now - attached->eager_since_ns;

        if (!attached->is_unfinished &&
            (age > EAGER_FOR || (attached->recorded && attached->recorded->seen.arena >= 0))) {
            g_hash_table_remove(discovery->eager, link->data);
            continue;
        }
        bool is_due = now >= attached->next_look_ns;
        if (is_due)
            attached->next_look_ns = now + MAX(SHORTEST_PAUSE, age / 4);
        next_ns = MIN(next_ns, attached->next_look_ns);
        if (is_due)
            discovery_advance(discovery, attached, false);
    }
    return next_ns;
}
