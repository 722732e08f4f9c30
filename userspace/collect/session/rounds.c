/* The part of a session that hands work to the store. */
#include "collect/session/session.h"

/* The loop may come round a tenth of a second late. */
#define ROUND_INTERVAL (900 * NS_PER_MS)
/* This many ended processes bring the next round forward, since each keeps its memory until then. */
#define MANY_DEPARTURES 64
/* For a cut that found the store busy, or nothing to cut. */
#define LONGEST_RETRY (20 * NS_PER_MS)

static struct record_progress progress_at(uint64_t elapsed_ns, const struct store_totals *totals)
{
    return (struct record_progress){elapsed_ns, totals->processes, totals->threads, totals->usage.entries};
}

void session_show_progress(struct session *session)
{
    struct store_totals totals;

    if (!session->options->show_progress || !session->store)
        return;
    store_check(session->store, &totals, NULL);
    struct record_progress progress = progress_at(now_ns() - session->start.ns, &totals);
    session->options->show_progress(&progress);
}

static struct process_state sight(struct recorded_process *recorded, struct moment now, bool reads_names)
{
    struct process_state process_state = recorded->seen;

    if (recorded->proc && reads_names && throttle_allows(&recorded->throttle)) {
        uint64_t start = throttle_start();

        thread_list_rename(process_state.thread_list, recorded->proc);
        throttle_charge(&recorded->throttle, start);
    }
    process_state.files = g_ptr_array_copy(process_state.files, NULL, NULL);
    process_state.still_running = !recorded->ended;
    process_state.end = recorded->ended ? process_state.end : now;
    return process_state;
}

static void submit_round(struct session *session, struct moment end, enum round_kind kind)
{
    const GPtrArray *files = module_files_all(session->module_files);
    struct store_round round = {
        .kind = kind,
        .info = session->info,
        .files = g_ptr_array_new(),
        .active = g_array_new(FALSE, FALSE, sizeof(struct process_state)),
        .retired = g_array_new(FALSE, FALSE, sizeof(struct process_state)),
        .cpu_ns = session->cpu_ns,
        .start = session->start,
        .end = end,
    };

    round.info.burst_share = session->burst_timer ? burst_timer_burst_share(session->burst_timer) : 0;
    round.info.duration_ns = end.ns - session->start.ns;
    round.info.tsc_hz = cycles_per_second(session->start, moment_now());
    g_ptr_array_extend(round.files, (GPtrArray *)files, NULL, NULL);
    for (guint i = 0; i < session->recorded_processes->len; i++) {
        struct process_state process_state =
            sight(session->recorded_processes->pdata[i], end, kind != ROUND_CUTTING);

        g_array_append_val(round.active, process_state);
    }
    if (kind >= ROUND_USUAL) {
        g_array_append_vals(round.retired, session->departures->data, session->departures->len);
        g_array_set_size(session->departures, 0);
    }
    session->departures_being_stored = round.retired->len;
    store_submit(session->store, &round);
}

static bool has_something(const struct session *session)
{
    return session->processes_ever > 0 && module_files_all(session->module_files)->len > 0;
}

/* Or a collector that is killed at once would leave an earlier recording to be taken for this one. */
bool session_announce(struct session *session, GError **error)
{
    const struct record_options *options = session->options;
    struct store_totals totals;

    if (has_something(session)) {
        submit_round(session, moment_now(), ROUND_OPENING);
        store_wait(session->store);
    }
    if (options->duration_ns)
        session->deadline_ns = now_ns() + options->duration_ns;
    return store_check(session->store, &totals, error) &&
           (!options->ready_file || ready_file_create(options->ready_file, session->invoker, error));
}

static bool check_drain(const struct session *session, GError **error)
{
    return !session->trace_queue || trace_queue_check(session->trace_queue, error);
}

bool session_store(struct session *session, GError **error)
{
    struct store_totals totals;
    uint64_t now = now_ns();

    bool is_ready = has_something(session) && !store_is_busy(session->store);
    bool is_well = store_check(session->store, &totals, error) && check_drain(session, error);
    bool cuts = now >= session->next_cut_ns;

    session->is_full = totals.is_full || (session->trace_queue && trace_queue_is_full(session->trace_queue));
    is_ready &= !totals.is_full;
    if (cuts)
        session->next_cut_ns =
            now + (is_ready ? totals.cutting_spacing_ns : MIN(totals.cutting_spacing_ns, LONGEST_RETRY));
    if (is_ready && (now >= session->next_round_ns || session->departures->len >= MANY_DEPARTURES ||
                     (session->trace_queue && trace_queue_has_backlog(session->trace_queue)))) {
        session->next_round_ns = now + ROUND_INTERVAL;
        submit_round(session, moment_now(), ROUND_USUAL);
    } else if (is_ready && cuts) {
        submit_round(session, moment_now(), ROUND_CUTTING);
    }
    if (session->burst_timer)
        burst_timer_adapt(session->burst_timer, &totals.usage);
    return is_well;
}

void session_hurry(struct session *session)
{
    session->next_round_ns = 0;
}

void session_flush(struct session *session)
{
    if (!session->store)
        return;
    store_wait(session->store);
    if (session->departures->len || store_count_waiting(session->store))
        submit_round(session, moment_now(), ROUND_FLUSHING);
    store_wait(session->store);
    session->departures_being_stored = 0;
}

bool session_finish(struct session *session, struct moment end, struct record_result *result, GError **error)
{
    struct store_totals totals;

    if (session->ebpf)
        ebpf_stop(session->ebpf);
    session_retire_all(session);
    submit_round(session, end, ROUND_LAST);
    store_wait(session->store);

    bool stored = store_check(session->store, &totals, error) && check_drain(session, error);
    result->totals = progress_at(end.ns - session->start.ns, &totals);
    result->written = totals.written;
    result->is_full = session->is_full || (session->trace_queue && trace_queue_is_full(session->trace_queue));
    result->traces = totals.traces;
    result->rotations = totals.rotations;
    result->counted = totals.armed_processes > 0;
    result->has_losses = totals.has_losses;
    return stored;
}
