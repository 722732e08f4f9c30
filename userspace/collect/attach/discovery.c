/*
 * A new process is found by the event of its fork, or by the record of its mapping an annotated file. Both
 * arrive after the fact, so the question is always whether the process has run uncounted meanwhile.
 *
 * A forked child inherits the request and counts by itself. A new program, under -p, finds the exec mark and
 * waits for its request, though not for long. `waits_until` is a time stamp before which no process in the
 * current batch of events can have given up waiting. If it is armed before then, nothing was lost.
 */
#include "collect/attach/discovery.h"

#include "collect/attach/attached_handshake.h"
#include "collect/attach/lifecycle.h"
#include "collect/session/process_code.h"
#include "collect/session/round_schedule.h"

struct discovery *discovery_new(struct attach_context *context, pid_t root)
{
    struct discovery *discovery = g_new(struct discovery, 1);

    *discovery = (struct discovery){
        .context = context,
        .session = context->session,
        .root = root,
        .attached_by_pid = g_hash_table_new(NULL, NULL),
        .fast_polled = g_hash_table_new(NULL, NULL),
        .detached = g_ptr_array_new_with_free_func((GDestroyNotify)attached_free),
    };
    return discovery;
}

void discovery_free(struct discovery *discovery)
{
    g_hash_table_unref(discovery->attached_by_pid);
    g_hash_table_unref(discovery->fast_polled);
    g_ptr_array_unref(discovery->detached);
    g_clear_error(&discovery->first_refusal);
    g_clear_error(&discovery->root_failure);
    g_free(discovery);
}

/*
 * A plain file only goes into the code map. An annotated one, or one that cannot be opened, leads to a scan.
 */
static void take_mapping(struct discovery *discovery, const struct new_mapping *mapped)
{
    struct watched_process *watched = watched_of(discovery, mapped->pid);
    const struct attached_process *attached = attached_of(discovery, mapped->pid);

    if (!watched || mapped->time_ns < watched->accounted_ns ||
        (attached && mapped->time_ns < attached->memory->scanned_ns))
        return;
    g_auto(Descriptor) file = new_mapping_open(mapped);
    if (file >= 0 && !code_files_is_annotated(discovery->session->code_files, file)) {
        if (attached && attached->recorded)
            process_code_add(discovery->session, attached->recorded, &mapped->mapping, file);
        return;
    }
    watched->is_annotated |= file >= 0;
    bool was_unknown = file >= 0 && !attached;
    if (!lifecycle_look_at(discovery, mapped->pid, FOUND_BY_MAPPING) && was_unknown)
        lifecycle_note_missed(discovery, mapped->pid);
}

/* The process has passed the probe that asks the collector to look at its arena. */
static void take_notification(struct discovery *discovery, pid_t pid)
{
    struct attached_process *attached = attached_of(discovery, pid);
    bool has_given_up = processor_cycles() >= discovery->waits_until;

    if (attached)
        attached->must_have_arena |= has_given_up && attached->recorded;
    if (is_alive(attached)) {
        lifecycle_advance(discovery, attached, false);
    } else if (!lifecycle_look_at(discovery, pid, FOUND_BY_FORK) && has_given_up) {
        const struct watched_process *watched = watched_of(discovery, pid);

        if (watched && !watched->accounted_ns)
            lifecycle_note_missed(discovery, pid);
    }
}

static void take_exit(struct discovery *discovery, const struct process_event *event)
{
    const struct watched_process *watched = watched_of(discovery, (pid_t)event->pid);
    struct attached_process *attached = attached_of(discovery, (pid_t)event->pid);

    /* A new process has the PID already, or this one has come back into the cgroup. */
    if (watched && !watched->has_exited)
        return;
    if (attached && event->kind == PROCESS_EXITED) {
        lifecycle_drop_ended(discovery, attached);
    } else if (attached) {
        /* It has left the cgroup. Its counters must be stored and cleared before it can be armed again. */
        lifecycle_drop(discovery, attached);
        round_schedule_flush(discovery->session);
    }
    process_watch_forget(discovery->context->process_watch, (pid_t)event->pid);
}

static void take_event(struct discovery *discovery, const struct process_event *event)
{
    pid_t pid = (pid_t)event->pid;
    const struct watched_process *parent = watched_of(discovery, (pid_t)event->parent);
    struct watched_process *watched = watched_of(discovery, pid);
    struct attached_process *attached = attached_of(discovery, pid);

    if (event->kind == PROCESS_FORKED && watched && parent && parent->is_annotated && !is_alive(attached)) {
        watched->is_annotated = true;
        lifecycle_look_at(discovery, pid, FOUND_BY_FORK);
    } else if (event->kind == PROCESS_MOVED_IN) {
        lifecycle_look_at(discovery, pid, FOUND_BY_MOVE);
    } else if (event->kind == PROCESS_NOTIFIED) {
        take_notification(discovery, pid);
    } else if (event->kind == PROCESS_EXECED && attached && !is_alive(attached)) {
        lifecycle_drop_ended(discovery, attached);
    } else if (event->kind == PROCESS_EXITED || event->kind == PROCESS_MOVED_OUT) {
        take_exit(discovery, event);
    }
}

/*
 * The order matters. Events are taken before mappings and handled after them, so that an exit comes after all
 * mappings of its process. The watch is updated in between, so that it knows the process of each mapping.
 */
static void take_all_events(struct discovery *discovery)
{
    struct process_watch *process_watch = discovery->context->process_watch;
    /* The mark holds the expiry with fewer bits, and a process goes by that. */
    uint64_t next_waits_until =
        end_of_wait(control_exec_mark_expiry(control_exec_mark(discovery->heartbeat_expiry)));
    g_autoptr(GArray) events = process_watch_take_events(process_watch, &discovery->overflowed);
    g_autoptr(GArray) mappings = mapping_feed_take(discovery->session->mapping_feed, &discovery->overflowed);

    process_watch_update(process_watch);
    for (guint i = 0; i < mappings->len; i++)
        take_mapping(discovery, &g_array_index(mappings, struct new_mapping, i));
    for (guint i = 0; i < events->len; i++)
        take_event(discovery, &g_array_index(events, struct process_event, i));
    discovery->waits_until = next_waits_until;
}

static void look_at_all(struct discovery *discovery)
{
    g_autoptr(GArray) pids = process_watch_pids(discovery->context->process_watch);

    for (guint i = 0; i < pids->len; i++)
        lifecycle_look_at(discovery, g_array_index(pids, pid_t, i), FOUND_BY_LISTING);
}

static void recover(struct discovery *discovery)
{
    g_debug("events from the kernel were lost, so every process is looked at again");
    discovery->overflowed = !process_watch_relist(discovery->context->process_watch, NULL);
    if (discovery->phase == DISCOVERY_ARMING)
        loss_counts_add(discovery->session->loss_counts, LOSS_NEWS, NULL, 1);
    look_at_all(discovery);
}

static void advance_all(struct discovery *discovery)
{
    g_autoptr(GList) all = g_hash_table_get_values(discovery->attached_by_pid);

    for (const GList *link = all; link; link = link->next)
        lifecycle_advance(discovery, link->data, false);
}

uint64_t discovery_update(struct discovery *discovery, bool polled)
{
    lifecycle_renew_heartbeat(discovery);
    take_all_events(discovery);
    if (polled && discovery->overflowed)
        recover(discovery);
    if (polled)
        advance_all(discovery);

    uint64_t next_ns = MIN(lifecycle_poll_fast(discovery), discovery->next_renewal_ns);
    return process_watch_update(discovery->context->process_watch) ? 0 : next_ns;
}

bool discovery_check(const struct discovery *discovery, GError **error)
{
    if (discovery->root_failure)
        g_propagate_error(error, g_error_copy(discovery->root_failure));
    return !discovery->root_failure;
}

/* The root is checked before any exec mark is set, so as not to disturb a collector that has it already. */
bool discovery_check_existing(struct discovery *discovery, GError **error)
{
    discovery->next_renewal_ns = UINT64_MAX;
    lifecycle_look_at(discovery, discovery->root, FOUND_BY_LISTING);
    if (!discovery_check(discovery, error))
        return false;
    discovery->next_renewal_ns = 0;
    look_at_all(discovery);
    return true;
}

void discovery_count(const struct discovery *discovery, unsigned *checked, unsigned *starting)
{
    g_autoptr(GList) all = g_hash_table_get_values(discovery->attached_by_pid);

    *checked = *starting = 0;
    for (const GList *link = all; link; link = link->next)
        ++*(((const struct attached_process *)link->data)->is_checked ? checked : starting);
}

const GError *discovery_first_refusal(const struct discovery *discovery)
{
    return discovery->first_refusal;
}

void discovery_begin(struct discovery *discovery)
{
    g_autoptr(GArray) pids = process_watch_pids(discovery->context->process_watch);

    discovery->phase = DISCOVERY_ARMING;
    for (guint i = 0; i < pids->len; i++) {
        struct attached_process *attached = attached_of(discovery, g_array_index(pids, pid_t, i));

        lifecycle_renew_heartbeat(discovery);
        if (attached)
            lifecycle_try_arming(discovery, attached, false);
    }
    take_all_events(discovery);
    discovery->has_begun = true;
}

bool discovery_is_beginning(const struct discovery *discovery)
{
    g_autoptr(GList) all = g_hash_table_get_values(discovery->attached_by_pid);

    for (const GList *link = all; link; link = link->next) {
        struct attached_process *attached = link->data;

        if (!attached->was_new &&
            (attached->recorded ? attached_awaits_gates(attached) : attached->is_unfinished))
            return true;
    }
    return false;
}

/* An unarmed process is looked at once more, to learn whether it waits for this collector or for another. */
static void drop_all(struct discovery *discovery)
{
    g_autoptr(GList) all = g_hash_table_get_values(discovery->attached_by_pid);

    for (const GList *link = all; link; link = link->next) {
        struct attached_process *attached = link->data;

        if (!attached->recorded)
            lifecycle_try_arming(discovery, attached, false);
        if (attached_of(discovery, pid_of(attached)))
            lifecycle_drop(discovery, attached);
    }
}

/*
 * A program that has seen its exec mark is waiting, and must be let go. It has mapped its files by then. So
 * once the marks are removed, one more batch of events holds all such programs.
 */
void discovery_close(struct discovery *discovery)
{
    if (discovery->phase == DISCOVERY_ARMING) {
        take_all_events(discovery);
        advance_all(discovery);
    }
    discovery->phase = DISCOVERY_CLOSED;
    drop_all(discovery);
    process_watch_remove_exec_marks(discovery->context->process_watch);
    take_all_events(discovery);
    drop_all(discovery);
}
