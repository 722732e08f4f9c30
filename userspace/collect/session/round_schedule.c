#include "collect/session/round_schedule.h"

/* The recording is to be at most a second behind, and the main loop may come round 100 ms late. */
#define ROUND_INTERVAL (900 * NS_PER_MS)
/* This many retired processes bring the next round forward, since each keeps its memory until then. */
#define MANY_RETIRED 64
/* How soon a cut is tried again if the store was busy, or there was nothing to cut yet. */
#define LONGEST_RETRY (20 * NS_PER_MS)

/* The list of files is copied because the main thread adds to it. The other parts have their own locks. */
static struct process_state copy_state(struct recorded_process *recorded, struct moment now, bool reads_names)
{
    struct process_state state = recorded->state;

    if (recorded->proc && reads_names && throttle_allows(&recorded->throttle)) {
        uint64_t start = throttle_start();

        thread_list_rename(state.thread_list, recorded->proc);
        throttle_charge(&recorded->throttle, start);
    }
    state.files = g_ptr_array_copy(state.files, NULL, NULL);
    state.still_running = !recorded->ended;
    state.end = recorded->ended ? state.end : now;
    return state;
}

static void submit_round(struct session *session, struct moment end, enum round_kind kind)
{
    static const char *const round_names[] = {[ROUND_OPENING] = "the first",
                                              [ROUND_USUAL] = "a",
                                              [ROUND_FLUSHING] = "an early",
                                              [ROUND_LAST] = "the last"};
    const GPtrArray *files = module_files_all(session->module_files);
    struct store_round round = {
        .kind = kind,
        .info = session->info,
        .files = g_ptr_array_new(),
        .active = g_array_new(FALSE, FALSE, sizeof(struct process_state)),
        .retired = g_array_new(FALSE, FALSE, sizeof(struct process_state)),
        .translator = session->translator,
        .cpu_ns = session->cpu_ns,
        .start = session->start,
        .end = end,
    };

    round.info.burst_share = session->burst_timer ? burst_timer_burst_share(session->burst_timer) : 0;
    round.info.duration_ns = end.ns - session->start.ns;
    round.info.tsc_hz = cycles_per_second(session->start, moment_now());
    g_ptr_array_extend(round.files, (GPtrArray *)files, NULL, NULL);
    for (guint i = 0; i < session->recorded_processes->len; i++) {
        struct process_state state =
            copy_state(session->recorded_processes->pdata[i], end, kind != ROUND_CUTTING);

        g_array_append_val(round.active, state);
    }
    if (kind >= ROUND_USUAL) {
        g_array_append_vals(round.retired, session->retired->data, session->retired->len);
        g_array_set_size(session->retired, 0);
    }
    session->retired_being_stored = round.retired->len;
    if (kind != ROUND_CUTTING)
        g_debug("the store starts %s round: %u active and %u retired processes, %u modules",
                round_names[kind], round.active->len, round.retired->len, round.files->len);
    store_submit(session->store, &round);
}

static bool has_something(const struct session *session)
{
    return session->processes_ever > 0 &&
           (session->translator || module_files_all(session->module_files)->len > 0);
}

static bool check_trace_queue(const struct session *session, GError **error)
{
    return !session->trace_queue || trace_queue_check(session->trace_queue, error);
}

bool round_schedule_start_if_due(struct session *session, GError **error)
{
    struct store_totals totals;
    uint64_t now = now_ns();

    bool is_ready = has_something(session) && !store_is_busy(session->store);
    bool is_writing = store_check(session->store, &totals, error) && check_trace_queue(session, error);
    bool cuts = now >= session->next_cut_ns;

    session->is_full = totals.is_full || (session->trace_queue && trace_queue_is_full(session->trace_queue));
    is_ready &= !totals.is_full;
    if (cuts)
        session->next_cut_ns =
            now + (is_ready ? totals.cutting_spacing_ns : MIN(totals.cutting_spacing_ns, LONGEST_RETRY));
    if (is_ready && (now >= session->next_round_ns || session->retired->len >= MANY_RETIRED ||
                     (session->trace_queue && trace_queue_has_backlog(session->trace_queue)))) {
        session->next_round_ns = now + ROUND_INTERVAL;
        submit_round(session, moment_now(), ROUND_USUAL);
    } else if (is_ready && cuts) {
        submit_round(session, moment_now(), ROUND_CUTTING);
    }
    if (session->burst_timer)
        burst_timer_adapt(session->burst_timer, &totals.usage);
    return is_writing;
}

void round_schedule_hurry(struct session *session)
{
    session->next_round_ns = 0;
}

void round_schedule_flush(struct session *session)
{
    if (!session->store)
        return;
    store_wait(session->store);
    if (session->retired->len || store_count_waiting(session->store))
        submit_round(session, moment_now(), ROUND_FLUSHING);
    store_wait(session->store);
    session->retired_being_stored = 0;
}

bool round_schedule_write_first(struct session *session, GError **error)
{
    struct store_totals totals;

    if (has_something(session)) {
        submit_round(session, moment_now(), ROUND_OPENING);
        store_wait(session->store);
    }
    return store_check(session->store, &totals, error);
}

bool round_schedule_write_last(struct session *session, struct moment end, struct store_totals *totals,
                               GError **error)
{
    submit_round(session, end, ROUND_LAST);
    store_wait(session->store);
    return store_check(session->store, totals, error) && check_trace_queue(session, error);
}
