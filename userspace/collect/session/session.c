#include "collect/session/session.h"

#include "collect/arena/allowance.h"
#include "collect/kernel/capability.h"
#include "collect/kernel/probes.h"
#include "layout/region.h"
#include "recording/ending.h"

#include <fcntl.h>
#include <sys/epoll.h>

#define POLL_INTERVAL (100 * NS_PER_MS)
/* With many processes or threads polls are rarer, so that they take no more than this share of a processor.
 */
#define POLL_SHARE 1000
#define LONGEST_POLL_INTERVAL (500 * NS_PER_MS)
/* How often the drain is asked whether it has enough for the store. */
#define BACKLOG_INTERVAL (10 * NS_PER_MS)
/* Odd, so that it does not keep step with periodic work. */
#define TICK_HZ 99
#define EVENTS_AT_ONCE 64

const char *session_format(struct session *session, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return g_string_chunk_insert(session->strings, text);
}

/* Or a message could be written to whatever took the number 2. A launched command finds them closed still. */
static void occupy_standard_descriptors(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    descriptor_close(&fd);
}

static void allow_all_open_files(struct rlimit *inherited)
{
    getrlimit(RLIMIT_NOFILE, inherited);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){inherited->rlim_max, inherited->rlim_max});
}

/* Blocked rather than caught or ignored, so that a launched command inherits the dispositions unchanged. */
static bool take_over_signals(struct session *session, GError **error)
{
    static const int numbers[] = {SIGINT,  SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2,
                                  SIGALRM, SIGCHLD, SIGPIPE, SIGXFSZ, SIGIO};
    struct sigaction hangup;
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&signals, numbers[i]);
    /* Under nohup. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, &session->inherited_mask);
    session->events = epoll_create1(EPOLL_CLOEXEC);
    session->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (session->events < 0 || session->signals < 0)
        return fail_errno(error, errno, "cannot wait for signals");
    session_watch(session, session->signals);
    return true;
}

static void describe_tracing(const struct record_options *options, struct control_request *request)
{
    const struct trace_filter *filter = &options->trace_filter;

    request->traces = options->traces;
    request->window_on = filter->window_on;
    request->window_off = filter->window_off;
    request->point_count = filter->point_count;
    memcpy(request->points, filter->points, sizeof(request->points));
}

static void describe_request(struct session *session)
{
    const struct record_options *options = session->options;
    char **regions = options->regions;
    struct control_request *request = &session->request;

    request->session = (__u32)g_random_int_range(1, INT32_MAX);
    request->all_code = options->all_code;
    request->every = options->every;
    describe_tracing(options, request);
    request->transfers = options->keeps_targets;
    /* Events are counted only once the BPF programs know of a process, targets once it is switched on, and a
     * trace needs every load of a module. */
    request->answers =
        options->scope != SCOPE_COMMAND || options->event_count || options->keeps_targets || options->traces;
    request->in_bursts = options->mode == MODE_SAMPLED;
    if (options->mode == MODE_EXACT)
        request->interval = options->interval ? options->interval : RECORD_DEFAULT_INTERVAL;
    for (size_t i = 0; regions && regions[i]; i++)
        request->regions[request->region_count++] = region_hash(regions[i], strlen(regions[i]));
    g_autofree char *filter = regions ? g_strjoinv(", ", regions) : NULL;
    session->info = (struct recording_info){
        .scope = options->scope,
        .pid = (uint32_t)options->pid,
        .cgroup = options->cgroup,
        .mode = options->mode,
        .every = options->every,
        .interval = request->interval,
        .has_targets = options->keeps_targets,
        .has_traces = options->traces,
        .trace_filter = options->trace_filter.description,
        .budget = options->budget,
        .region_filter = filter ? session_format(session, "%s", filter) : NULL,
        .host = g_get_host_name(),
    };
}

/* A process that needs more room waits for the next poll, but only for a second or two. */
static void answer_if_poll_is_late(void *data)
{
    struct session *session = data;

    if (now_ns() < MAX(session->next_poll_ns, session->next_late_answer_ns))
        return;
    if (session->renew_heartbeat)
        session->renew_heartbeat(session->heartbeat_data);
    for (guint i = 0; i < session->recorded_processes->len; i++) {
        struct recorded_process *recorded = session->recorded_processes->pdata[i];

        allowance_answer(recorded->proc, recorded->seen.arena, &recorded->throttle);
    }
    session->next_late_answer_ns = now_ns() + POLL_INTERVAL;
}

struct session *session_new(const struct record_options *options, GError **error)
{
    g_autoptr(Session) session = g_new(struct session, 1);

    *session = (struct session){
        .options = options,
        .strings = g_string_chunk_new(256),
        .module_files = module_files_new(options->traces),
        .loss_counts = loss_counts_new(),
        .sampled_events = g_ptr_array_new(),
        .recorded_processes = g_ptr_array_new(),
        .departures = g_array_new(FALSE, FALSE, sizeof(struct process_state)),
        .events = -1,
        .signals = -1,
        .deadline_ns = UINT64_MAX,
        .next_cut_ns = UINT64_MAX,
    };
    module_files_call_before_opening(session->module_files, answer_if_poll_is_late, session);
    session->code_files = code_files_new(session->module_files, session->loss_counts);
    session->cti_patches = cti_patches_new(session->loss_counts);
    occupy_standard_descriptors();
    allow_all_open_files(&session->inherited_open_files);
    describe_request(session);
    if (!take_over_signals(session, error) || !capability_require(CAPABILITY_PROCESSOR, error) ||
        !(session->invoker = invoker_find(error)) ||
        (options->output && !(session->output_file = output_file_new(
                                  options->output, options->rotation_ns != 0, session->invoker, error))) ||
        (options->ready_file && !ready_file_prepare(options->ready_file, error)))
        return NULL;
    return g_steal_pointer(&session);
}

void session_stop_tracing(struct session *session)
{
    g_clear_pointer(&session->mapping_feed, mapping_feed_free);
    g_clear_pointer(&session->ebpf, ebpf_free);
}

void session_free(struct session *session)
{
    g_clear_pointer(&session->burst_timer, burst_timer_free);
    session_retire_all(session);
    g_clear_pointer(&session->store, store_free);
    g_clear_pointer(&session->trace_queue, trace_queue_free);
    for (guint i = 0; i < session->departures->len; i++)
        process_state_release(&g_array_index(session->departures, struct process_state, i));
    session_stop_tracing(session);
    g_clear_pointer(&session->output_file, output_file_free);
    g_clear_pointer(&session->invoker, invoker_free);
    g_array_unref(session->departures);
    g_ptr_array_unref(session->recorded_processes);
    cti_patches_free(session->cti_patches);
    loss_counts_free(session->loss_counts);
    g_ptr_array_unref(session->sampled_events);
    code_files_free(session->code_files);
    module_files_free(session->module_files);
    g_string_chunk_free(session->strings);
    descriptor_close(&session->events);
    descriptor_close(&session->signals);
    g_free(session);
}

/* A report has room for the cause, but not for the remedy after it. */
void session_explain_no_ticks(struct session *session, const GError *reason)
{
    session->info.why_no_ticks = session_format(session, "%.*s (see 'dbmbpf doctor')",
                                                (int)strcspn(reason->message, ";"), reason->message);
}

static void start_clock(struct session *session)
{
    const struct record_options *options = session->options;
    uint32_t hz = options->mode == MODE_SAMPLED ? budget_tick_hz(options->budget, TICK_HZ) : TICK_HZ;
    struct event clock = {"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, NS_PER_SECOND / hz};
    g_autoptr(GError) no_ticks = NULL;

    if (cpu_events_start(ebpf_events(session->ebpf), &clock, 0, &no_ticks))
        session->info.tick_hz = hz;
    else
        session_explain_no_ticks(session, no_ticks);
}

static bool start_event(struct session *session, const struct event *event, GError **error)
{
    if (!cpu_events_start(ebpf_events(session->ebpf), event, session->sampled_events->len + 1, error))
        return false;
    g_ptr_array_add(session->sampled_events, (void *)event);
    return true;
}

static bool start_events(struct session *session, GError **error)
{
    const struct record_options *options = session->options;
    const struct event *instructions = event_find("instructions", NULL);

    for (unsigned i = 0; i < options->event_count; i++) {
        if (!start_event(session, options->events[i], error))
            return false;
    }
    /* Without a PMU this fails, and the estimates go by time. */
    if (options->mode == MODE_SAMPLED && options->event_count < RECORDING_MAX_EVENTS &&
        !g_ptr_array_find(session->sampled_events, instructions, NULL))
        start_event(session, instructions, NULL);
    return true;
}

bool session_trace(struct session *session, enum watch_scope scope, uint64_t cgroup_id, GError **error)
{
    if (!capability_require(CAPABILITY_BPF, error) || !capability_require(CAPABILITY_KERNEL_READS, error) ||
        !capability_require(CAPABILITY_BTF, error) || !capability_require(CAPABILITY_PERF_EVENTS, error) ||
        (session->options->scope != SCOPE_COMMAND && !capability_require(CAPABILITY_UPROBES, error)) ||
        !(session->ebpf = ebpf_new(scope, cgroup_id, session->loss_counts, error)))
        return false;
    session->mapping_feed = mapping_feed_new(error);
    if (!session->mapping_feed) {
        g_clear_pointer(&session->ebpf, ebpf_free);
        return false;
    }
    session_watch(session, mapping_feed_fd(session->mapping_feed));
    session_watch(session, cpu_events_fd(ebpf_events(session->ebpf)));
    start_clock(session);
    return start_events(session, error);
}

void session_stop_bursts(struct session *session)
{
    if (session->burst_timer)
        burst_timer_stop(session->burst_timer);
}

void session_start(struct session *session, void (*switch_burst)(void *data, uint32_t burst), void *data)
{
    if (session->options->traces)
        session->trace_queue =
            trace_queue_new(session->options, session->request.session, session->loss_counts);
    session->store =
        store_new(session->output_file, &session->request, session->options, session->sampled_events,
                  session->ebpf, session->trace_queue, session->loss_counts,
                  cut_rate_start(session->request.interval, session->options->interval != 0));
    if (session->options->mode == MODE_SAMPLED)
        session->burst_timer = burst_timer_new(session->options->budget, switch_burst, data);
    session->info.started_us = g_get_real_time();
    session->start = moment_now();
    session->next_poll_ns = session->start.ns + POLL_INTERVAL;
    if (session->request.interval)
        session->next_cut_ns = session->start.ns;
}

void session_watch(struct session *session, int fd)
{
    epoll_ctl(session->events, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

bool session_wait(struct session *session, uint64_t until_ns)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    uint64_t now = now_ns();
    uint64_t next_ns = MIN(MIN(session->next_poll_ns, session->next_cut_ns), session->deadline_ns);
    uint64_t left =
        MIN(MAX(now, MIN(until_ns, next_ns)) - now, session->trace_queue ? BACKLOG_INTERVAL : UINT64_MAX);
    struct timespec timeout = {(time_t)(left / NS_PER_SECOND), (long)(left % NS_PER_SECOND)};
    int count = epoll_pwait2(session->events, events, EVENTS_AT_ONCE, &timeout, NULL);

    if (session->ebpf && cpu_events_reopen(ebpf_events(session->ebpf)))
        mapping_feed_note_new_cpu(session->mapping_feed);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            session_end_process(session, events[i].data.ptr);
    }
    if (now_ns() < session->next_poll_ns)
        return false;
    uint64_t before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    session_poll_processes(session);
    uint64_t affordable = (clock_ns(CLOCK_THREAD_CPUTIME_ID) - before) * POLL_SHARE;
    session_show_progress(session);
    session->next_poll_ns = now_ns() + CLAMP(affordable, POLL_INTERVAL, LONGEST_POLL_INTERVAL);
    return true;
}

static bool has_loaded(const struct recorded_process *recorded, const struct module_file *file)
{
    for (guint i = 0; recorded->placements && i < recorded->placements->len; i++) {
        if (g_array_index(recorded->placements, struct mapped_module, i).file == file)
            return true;
    }
    return false;
}

/* In an attach, the counting of a module stops with its probes. */
static void make_way_for_writers(struct session *session)
{
    g_autoptr(GPtrArray) files = probes_make_way(ebpf_probes(session->ebpf));
    const char *loss = session->options->scope == SCOPE_COMMAND ? LOSS_UNTRACED : LOSS_UNREADABLE_MODULE;

    for (guint i = 0; i < files->len; i++) {
        const struct module_file *file = files->pdata[i];
        g_autofree char *detail = g_strdup_printf("%s was opened for writing", image_label(file->image));

        for (guint j = 0; j < session->recorded_processes->len; j++)
            loss_counts_add(session->loss_counts, loss, detail,
                            has_loaded(session->recorded_processes->pdata[j], file));
    }
}

bool session_take_signal(struct session *session, struct signalfd_siginfo *signal)
{
    while (read(session->signals, signal, sizeof(*signal)) == sizeof(*signal)) {
        if (signal->ssi_signo == SIGIO && session->ebpf)
            make_way_for_writers(session);
        /* The write that raised one of the first two has also failed. */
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
