#include "collect/attach/lifecycle.h"

#include "collect/attach/attached_handshake.h"
#include "collect/control/control_failure.h"
#include "collect/session/open_files.h"
#include "collect/session/recorded_process.h"

/*
 * Each process costs a write, so with many the heartbeat is renewed less often, though well before it
 * expires.
 */
#define RENEWAL_INTERVAL (100 * NS_PER_MS)
#define RENEWAL_INTERVAL_PER_PROCESS (4 * NS_PER_MS)
#define LONGEST_RENEWAL_INTERVAL (400 * NS_PER_MS)
/*
 * Nothing announces that a constructor has run, or that arming has failed, and the process may be waiting. So
 * a new process is polled fast. The pauses grow with its age, and after a second the usual polls take over.
 */
#define SHORTEST_PAUSE (NS_PER_MS / 10)
#define FAST_POLLS_LAST NS_PER_SECOND

void lifecycle_renew_heartbeat(struct discovery *discovery)
{
    if (discovery->phase == DISCOVERY_CLOSED || now_ns() < discovery->next_renewal_ns)
        return;
    discovery->heartbeat_expiry = heartbeat();
    if (discovery->root)
        process_watch_renew_exec_marks(discovery->context->process_watch, discovery->heartbeat_expiry);
    control_writer_renew_heartbeat(discovery->context->control_writer);
    discovery->next_renewal_ns =
        now_ns() + CLAMP(g_hash_table_size(discovery->attached_by_pid) * RENEWAL_INTERVAL_PER_PROCESS,
                         RENEWAL_INTERVAL, LONGEST_RENEWAL_INTERVAL);
}

void lifecycle_note_missed(struct discovery *discovery, pid_t pid)
{
    struct watched_process *watched = watched_of(discovery, pid);

    g_debug("process %d ended before it could be armed", pid);
    if (discovery->phase == DISCOVERY_ARMING)
        loss_counts_add(discovery->session->loss_counts, LOSS_MISSED, NULL, 1);
    if (!discovery->first_refusal)
        fail(&discovery->first_refusal, DBMBPF_ERROR_NOT_FOUND,
             "it ended before it could be joined; record such a short program with 'dbmbpf record -- "
             "COMMAND'");
    if (watched)
        watched->accounted_ns = now_ns();
}

void lifecycle_drop(struct discovery *discovery, struct attached_process *attached)
{
    pid_t pid = pid_of(attached);
    struct watched_process *watched = watched_of(discovery, pid);

    if (watched)
        watched->accounted_ns = MAX(watched->accounted_ns, attached->memory->scanned_ns);
    g_hash_table_remove(discovery->attached_by_pid, GINT_TO_POINTER(pid));
    g_hash_table_remove(discovery->fast_polled, GINT_TO_POINTER(pid));
    attached_detach(attached);
    if (discovery->phase == DISCOVERY_CLOSED)
        g_ptr_array_add(discovery->detached, attached);
    else
        attached_free(attached);
}

/* An unarmed process has lost nothing if it ended while it would still have been waiting. */
void lifecycle_drop_ended(struct discovery *discovery, struct attached_process *attached)
{
    if (attached->recorded)
        recorded_process_end(discovery->session, attached->recorded);
    else if (!attached_has_request(attached) && processor_cycles() >= attached->waits_until)
        lifecycle_note_missed(discovery, pid_of(attached));
    lifecycle_drop(discovery, attached);
}

/* Counts the loss once for each process, however often it is looked at. `name` may be NULL. */
static void note_refusal(struct discovery *discovery, pid_t pid, const char *name, const GError *reason)
{
    struct watched_process *watched = watched_of(discovery, pid);
    g_autofree char *detail = g_strdup_printf("%s: %.*s", name ? name : "a process",
                                              (int)strcspn(reason->message, ";"), reason->message);

    g_debug("process %d is refused: %s", pid, reason->message);
    if (!watched || watched->is_refused || discovery->phase == DISCOVERY_CLOSED)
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
    g_autofree char *name = proc_thread_name(attached->memory->proc, pid_of(attached));
    struct watched_process *watched = watched_of(discovery, pid_of(attached));

    if (proc_is_gone(attached->memory->proc)) {
        lifecycle_drop_ended(discovery, attached);
        return;
    }
    if (watched && attached_is_child_of_sandbox(attached))
        watched->is_refused = true;
    note_refusal(discovery, pid_of(attached), name, reason);
    lifecycle_drop(discovery, attached);
}

static void start_fast_polls(struct discovery *discovery, struct attached_process *attached)
{
    attached->fast_since_ns = now_ns();
    attached->next_fast_poll_ns = attached->fast_since_ns + SHORTEST_PAUSE;
    g_hash_table_add(discovery->fast_polled, GINT_TO_POINTER(pid_of(attached)));
}

static void report_late(struct discovery *discovery, const struct attached_process *attached,
                        bool is_first_request)
{
    bool lacked_mark = discovery->root && is_first_request && !attached->waits_until;
    g_autofree char *detail =
        g_strconcat(attached->recorded->state.name,
                    lacked_mark ? ": its limit on file locks did not tell it to wait" : "", NULL);

    g_debug("process %d may have run before it was armed", pid_of(attached));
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

    process_memory_read_control(attached->memory, &before);
    bool has_request = before.request.session == discovery->session->request.session;
    if (!attached_arm(attached, parent_id, &error)) {
        if (error)
            refuse(discovery, attached, error);
        else
            start_fast_polls(discovery, attached);
        return;
    }
    /*
     * A new program that was still waiting for its first request counts from its start. So does a forked
     * child that had the request. Any other new process may have run uncounted.
     */
    attached->must_have_arena |= !before.epoch && is_new && processor_cycles() < attached->waits_until;
    if (is_new && !has_request && !attached->must_have_arena)
        report_late(discovery, attached, !before.epoch);
    if (watched) {
        watched->recorded_as = attached->recorded->state.id;
        watched->is_refused = false;
    }
    start_fast_polls(discovery, attached);
}

static bool make_room(struct discovery *discovery, GError **error)
{
    unsigned unarmed =
        g_hash_table_size(discovery->attached_by_pid) - discovery->session->recorded_processes->len;

    return open_files_make_room(discovery->session, unarmed, error);
}

void lifecycle_try_arming(struct discovery *discovery, struct attached_process *attached, bool is_new)
{
    struct process_memory *memory = attached->memory;
    uint64_t waits_until = discovery->root ? end_of_wait(exec_mark_expiry(memory->proc)) : 0;
    g_autoptr(GError) error = NULL;

    if (!memory->modules->len && memory->refusals->len) {
        refuse(discovery, attached, memory->refusals->pdata[0]);
    } else if (!process_memory_find_control(memory)) {
        attached->waits_until = waits_until;
    } else if (discovery->phase == DISCOVERY_CLOSED) {
        bool has_marked = discovery->root && discovery->heartbeat_expiry;

        /* It is let go when it is dropped, but only if it can be waiting for this collector. */
        attached->has_other_collector = !has_marked && !attached_has_request(attached);
    } else if (!attached->is_checked &&
               (!attached_check(attached, is_new, &error) || !make_room(discovery, &error))) {
        refuse(discovery, attached, error);
    } else if (discovery->phase == DISCOVERY_ARMING) {
        attached->waits_until = MIN(attached->waits_until, waits_until);
        attached->was_new = attached->is_unfinished ? attached->was_new : is_new;
        arm(discovery, attached, attached->was_new);
    }
}

/* Drops the process if it cannot count, or has had to stop. */
static void answer(struct discovery *discovery, struct attached_process *attached, bool has_new_mapping)
{
    unsigned failure = attached_answer(attached, has_new_mapping);
    struct watched_process *watched = watched_of(discovery, pid_of(attached));

    if (attached->is_unfinished && !attached->is_throttled)
        start_fast_polls(discovery, attached);
    if (failure == CONTROL_OK && !attached->is_short_of_memory)
        return;
    if (failure != CONTROL_OK)
        g_debug("process %d cannot count: %s", pid_of(attached), control_failure_text(failure));
    if (failure != CONTROL_OK && !attached_is_child_of_sandbox(attached))
        loss_counts_add(discovery->session->loss_counts, loss_name_of_failure(failure),
                        attached->recorded->state.name, 1);
    if (pid_of(attached) == discovery->root && discovery->session->processes_ever == 1 &&
        attached->recorded->state.arena < 0 && !discovery->root_failure)
        fail(&discovery->root_failure, DBMBPF_ERROR_UNSUPPORTED, "%s", control_failure_text(failure));
    if (watched)
        watched->is_refused = true;
    attached->must_have_arena = false;
    lifecycle_drop(discovery, attached);
}

void lifecycle_advance(struct discovery *discovery, struct attached_process *attached, bool has_new_mapping)
{
    if (attached->recorded ? attached->recorded->ended : proc_is_gone(attached->memory->proc)) {
        lifecycle_drop_ended(discovery, attached);
    } else if (attached->recorded) {
        answer(discovery, attached, has_new_mapping);
    } else {
        if (has_new_mapping)
            process_memory_scan(attached->memory);
        lifecycle_try_arming(discovery, attached, discovery->has_begun);
    }
}

/* NULL unless the process is annotated, is in the scope, and does not share its parent's memory by vfork. */
static struct process_memory *open_if_annotated(struct discovery *discovery, pid_t pid,
                                                struct thread_report *threads)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(ProcessMemory) memory = process_memory_open(pid, discovery->session->code_files, &error);
    struct watched_process *watched = watched_of(discovery, pid);

    if (!memory) {
        if (error->code != DBMBPF_ERROR_NOT_FOUND && error->code != DBMBPF_ERROR_USAGE &&
            (pid == discovery->root || watched->is_annotated))
            note_refusal(discovery, pid, NULL, error);
        return NULL;
    }
    process_memory_scan(memory);
    if (memory->scanned_ns)
        watched->is_annotated = memory->modules->len || memory->refusals->len;
    return watched->is_annotated &&
                   process_watch_inspect(discovery->context->process_watch, memory->proc, threads) &&
                   !threads->shares_memory && !proc_is_gone(memory->proc)
               ? g_steal_pointer(&memory)
               : NULL;
}

bool lifecycle_look_at(struct discovery *discovery, pid_t pid, enum found_by found_by)
{
    struct attached_process *attached = attached_of(discovery, pid);

    lifecycle_renew_heartbeat(discovery);
    if (is_alive(attached)) {
        lifecycle_advance(discovery, attached, true);
        return true;
    }
    if (attached)
        lifecycle_drop_ended(discovery, attached);

    const struct watched_process *watched = watched_of(discovery, pid);
    struct thread_report threads;
    struct process_memory *memory =
        watched && !watched->has_exited ? open_if_annotated(discovery, pid, &threads) : NULL;
    if (!memory)
        return false;
    g_debug("process %d is found, with %u annotated modules", pid, memory->modules->len);
    attached = attached_new(discovery->context, memory);
    if (discovery->root &&
        (found_by == FOUND_BY_MAPPING || (found_by == FOUND_BY_FORK && threads.has_execed)))
        attached->waits_until = discovery->waits_until;
    g_hash_table_insert(discovery->attached_by_pid, GINT_TO_POINTER(pid), attached);
    start_fast_polls(discovery, attached);
    lifecycle_try_arming(discovery, attached, discovery->has_begun && found_by != FOUND_BY_MOVE);
    return true;
}

uint64_t lifecycle_poll_fast(struct discovery *discovery)
{
    g_autoptr(GList) pids = g_hash_table_get_keys(discovery->fast_polled);
    uint64_t next_ns = UINT64_MAX;

    for (const GList *link = pids; link; link = link->next) {
        struct attached_process *attached = g_hash_table_lookup(discovery->attached_by_pid, link->data);
        uint64_t now = now_ns();
        uint64_t age = now - attached->fast_since_ns;

        if (!attached->is_unfinished &&
            (age > FAST_POLLS_LAST || (attached->recorded && attached->recorded->state.arena >= 0))) {
            g_hash_table_remove(discovery->fast_polled, link->data);
            continue;
        }
        bool is_due = now >= attached->next_fast_poll_ns;
        if (is_due)
            attached->next_fast_poll_ns = now + MAX(SHORTEST_PAUSE, age / 4);
        next_ns = MIN(next_ns, attached->next_fast_poll_ns);
        if (is_due)
            lifecycle_advance(discovery, attached, false);
    }
    return next_ns;
}
