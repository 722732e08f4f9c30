#include "collect/session/session.h"

#include "collect/kernel/capability.h"
#include "collect/session/answer.h"
#include "collect/session/open_files.h"
#include "collect/session/recorded_process.h"
#include "collect/session/request.h"
#include "collect/session/round_schedule.h"
#include "collect/session/session_ebpf.h"
#include "collect/store/ready_file.h"
#include "collect/trace/ring_reader.h"
#include "recording/ending.h"

#include <fcntl.h>
#include <sys/epoll.h>

/* With many processes or threads, polls are rarer, so that they take one part in this many of a processor. */
#define POLL_SHARE 1000
#define LONGEST_POLL_INTERVAL (500 * NS_PER_MS)
/* With --trace, the main loop wakes this often to see whether enough is waiting for an early round. */
#define BACKLOG_INTERVAL (10 * NS_PER_MS)
#define EVENTS_AT_ONCE 64

/*
 * If a standard stream is closed, the next file would get its number, and messages would be written into that
 * file. These close on exec, so a launched command still finds the streams closed.
 */
static void occupy_standard_descriptors(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    descriptor_close(&fd);
}

/*
 * The signals are blocked rather than caught or ignored, so that a launched command inherits their
 * dispositions.
 */
static bool take_over_signals(struct session *session, GError **error)
{
    static const int numbers[] = {SIGINT,  SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2,
                                  SIGALRM, SIGCHLD, SIGPIPE, SIGXFSZ, SIGIO};
    struct sigaction hangup;
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&signals, numbers[i]);
    /* Under nohup SIGHUP is ignored, and must not end the recording. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, &session->inherited_mask);
    session->epoll = epoll_create1(EPOLL_CLOEXEC);
    session->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (session->epoll < 0 || session->signals < 0)
        return fail_errno(error, errno, "cannot wait for signals");
    session_wake_on(session, session->signals);
    return true;
}

static void describe_recording(struct session *session)
{
    const struct record_options *options = session->options;
    g_autofree char *filter = options->regions ? g_strjoinv(", ", options->regions) : NULL;

    session->info = (struct recording_info){
        .scope = options->scope,
        .pid = (uint32_t)options->pid,
        .cgroup = options->cgroup,
        .mode = options->mode,
        .every = options->every,
        .interval = session->request.interval,
        .has_targets = options->keeps_targets,
        .has_traces = options->traces,
        .trace_filter = options->trace_filter.description,
        .budget = options->budget,
        .region_filter = filter ? session_format(session, "%s", filter) : NULL,
        .host = g_get_host_name(),
    };
}

struct session *session_new(const struct record_options *options, GError **error)
{
    g_autoptr(Session) session = g_new(struct session, 1);

    *session = (struct session){
        .options = options,
        .request = request_from_options(options),
        .strings = g_string_chunk_new(256),
        .module_files = module_files_new(options->traces),
        .loss_counts = loss_counts_new(),
        .sampled_events = g_ptr_array_new(),
        .recorded_processes = g_ptr_array_new(),
        .retired = g_array_new(FALSE, FALSE, sizeof(struct process_state)),
        .epoll = -1,
        .signals = -1,
        .deadline_ns = UINT64_MAX,
        .next_cut_ns = UINT64_MAX,
    };
    module_files_call_before_opening(session->module_files, answer_while_busy, session);
    session->code_files = code_files_new(session->module_files, session->loss_counts);
    session->cti_patches = cti_patches_new(session->loss_counts);
    occupy_standard_descriptors();
    open_files_raise_limit(&session->inherited_open_files);
    describe_recording(session);
    if (!take_over_signals(session, error) || !capability_require(CAPABILITY_PROCESSOR, error) ||
        !(session->sudo_user = sudo_user_find(error)) ||
        (options->output && !(session->output_name = output_name_new(
                                  options->output, options->rotation_ns != 0, session->sudo_user, error))) ||
        (options->ready_file && !ready_file_prepare(options->ready_file, error)))
        return NULL;
    return g_steal_pointer(&session);
}

void session_free(struct session *session)
{
    g_clear_pointer(&session->burst_timer, burst_timer_free);
    recorded_process_retire_all(session);
    g_clear_pointer(&session->store, store_free);
    g_clear_pointer(&session->translator, translator_free);
    g_clear_pointer(&session->ring_reader, ring_reader_free);
    g_clear_pointer(&session->trace_queue, trace_queue_free);
    for (guint i = 0; i < session->retired->len; i++)
        process_state_release(&g_array_index(session->retired, struct process_state, i));
    session_ebpf_free(session);
    g_clear_pointer(&session->output_name, output_name_free);
    g_clear_pointer(&session->sudo_user, sudo_user_free);
    g_array_unref(session->retired);
    g_ptr_array_unref(session->recorded_processes);
    cti_patches_free(session->cti_patches);
    loss_counts_free(session->loss_counts);
    g_ptr_array_unref(session->sampled_events);
    code_files_free(session->code_files);
    module_files_free(session->module_files);
    g_string_chunk_free(session->strings);
    descriptor_close(&session->epoll);
    descriptor_close(&session->signals);
    g_free(session);
}

void session_stop_bursts(struct session *session)
{
    if (session->burst_timer)
        burst_timer_stop(session->burst_timer);
}

void session_start(struct session *session, void (*set_burst)(void *data, uint32_t burst), void *data)
{
    if (session->options->traces) {
        session->trace_queue = trace_queue_new(session->options);
        session->ring_reader = ring_reader_new(session->trace_queue, session->options->sink,
                                               session->request.session, session->loss_counts);
    }
    session->store =
        store_new(session->output_name, &session->request, session->options, session->sampled_events,
                  session->ebpf, session->trace_queue, session->loss_counts,
                  piece_rate_start(session->request.interval, session->options->interval != 0));
    if (session->options->mode == MODE_SAMPLED)
        session->burst_timer = burst_timer_new(session->options->budget, set_burst, data);
    session->info.started_us = g_get_real_time();
    session->start = moment_now();
    session->next_poll_ns = session->start.ns + SESSION_POLL_INTERVAL;
    if (session->request.interval)
        session->next_cut_ns = session->start.ns;
}

bool session_announce(struct session *session, GError **error)
{
    const struct record_options *options = session->options;
    /* Without this round, a collector that is killed at once would leave an older recording in its place. */
    bool is_written = round_schedule_write_first(session, error);

    if (options->duration_ns)
        session->deadline_ns = now_ns() + options->duration_ns;
    return is_written &&
           (!options->ready_file || ready_file_create(options->ready_file, session->sudo_user, error));
}

static struct record_progress progress_at(uint64_t elapsed_ns, const struct store_totals *totals)
{
    return (struct record_progress){elapsed_ns, totals->processes, totals->threads, totals->usage.entries};
}

static void show_progress(struct session *session)
{
    struct store_totals totals;

    if (!session->options->show_progress || !session->store)
        return;
    store_check(session->store, &totals, NULL);
    struct record_progress progress = progress_at(now_ns() - session->start.ns, &totals);
    session->options->show_progress(&progress);
}

bool session_wait(struct session *session, uint64_t until_ns)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    uint64_t now = now_ns();
    uint64_t next_ns = MIN(MIN(session->next_poll_ns, session->next_cut_ns), session->deadline_ns);

    if (now < session->quick_answers_until_ns)
        next_ns = MIN(next_ns, now + QUICK_ANSWER_INTERVAL);
    uint64_t left =
        MIN(MAX(now, MIN(until_ns, next_ns)) - now, session->trace_queue ? BACKLOG_INTERVAL : UINT64_MAX);
    struct timespec timeout = {(time_t)(left / NS_PER_SECOND), (long)(left % NS_PER_SECOND)};
    int count = epoll_pwait2(session->epoll, events, EVENTS_AT_ONCE, &timeout, NULL);

    if (session->ebpf && cpu_events_reopen(ebpf_events(session->ebpf)))
        mapping_feed_note_new_cpu(session->mapping_feed);
    for (int i = 0; i < count; i++) {
        /* Only the pidfd of a recorded process has a pointer. The callers look at all other descriptors. */
        if (events[i].data.ptr)
            recorded_process_end(session, events[i].data.ptr);
    }
    answer_growing_processes(session);
    if (now_ns() < session->next_poll_ns)
        return false;
    uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    recorded_process_poll_all(session);
    uint64_t affordable = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before) * POLL_SHARE;
    show_progress(session);
    session->next_poll_ns = now_ns() + CLAMP(affordable, SESSION_POLL_INTERVAL, LONGEST_POLL_INTERVAL);
    return true;
}

bool session_take_signal(struct session *session, struct signalfd_siginfo *signal)
{
    while (read(session->signals, signal, sizeof(*signal)) == sizeof(*signal)) {
        if (signal->ssi_signo == SIGIO && session->ebpf)
            session_ebpf_release_for_writers(session);
        /* The write that raised SIGPIPE or SIGXFSZ has also failed, and is reported where it was made. */
        if (signal->ssi_signo != SIGPIPE && signal->ssi_signo != SIGXFSZ && signal->ssi_signo != SIGIO)
            return true;
    }
    return false;
}

bool session_is_overdue(const struct session *session)
{
    return session->is_full || now_ns() >= session->deadline_ns;
}

const char *session_why_overdue(const struct session *session)
{
    return session->is_full ? ENDING_FULL : ENDING_TIME_UP;
}

const char *session_why_stopped(struct session *session, int signal)
{
    return session_format(session, "stopped by SIG%s", sigabbrev_np(signal));
}

bool session_finish(struct session *session, struct moment end, struct record_result *result, GError **error)
{
    struct store_totals totals;

    g_debug("the recording ends: %s", session->info.ending);
    if (session->ebpf)
        ebpf_stop(session->ebpf);
    recorded_process_retire_all(session);

    bool stored = round_schedule_write_last(session, end, &totals, error);
    result->totals = progress_at(end.ns - session->start.ns, &totals);
    result->written = totals.written;
    result->is_full = session->is_full || (session->trace_queue && trace_queue_is_full(session->trace_queue));
    result->traces = totals.traces;
    result->rotations = totals.rotations;
    result->counted = totals.armed_processes > 0;
    result->has_losses = totals.has_losses;
    return stored;
}

bool session_check_outcome(const struct session *session, GError **error)
{
    return cti_patches_check(session->cti_patches, error) && store_check_regions(session->store, error);
}
