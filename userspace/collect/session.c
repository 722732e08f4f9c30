#include "collect/session.h"

#include "collect/capability.h"
#include "collect/probes.h"
#include "layout/region.h"

#include <fcntl.h>
#include <sys/epoll.h>

#define POLL_INTERVAL (100 * NS_PER_MS)
#define ROUND_INTERVAL NS_PER_SECOND
/* This many ended processes bring the next round forward, since each keeps its memory until then. */
#define MANY_DEPARTURES 64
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

static void describe_request(struct session *session)
{
    char **regions = session->options->regions;
    struct control_request *request = &session->request;

    request->session = (__u32)g_random_int_range(1, INT32_MAX);
    request->all_code = session->options->all_code;
    for (size_t i = 0; regions && regions[i]; i++)
        request->regions[request->region_count++] = region_hash(regions[i], strlen(regions[i]));
    g_autofree char *filter = regions ? g_strjoinv(", ", regions) : NULL;
    session->info.region_filter = filter ? session_format(session, "%s", filter) : NULL;
    session->info.host = g_get_host_name();
}

struct session *session_new(const struct record_options *options, GError **error)
{
    g_autoptr(Session) session = g_new(struct session, 1);

    *session = (struct session){
        .options = options,
        .strings = g_string_chunk_new(256),
        .catalogue = catalogue_new(),
        .tally = tally_new(),
        .targets = g_ptr_array_new(),
        .departures = g_array_new(FALSE, FALSE, sizeof(struct sighting)),
        .events = -1,
        .signals = -1,
        .deadline_ns = UINT64_MAX,
    };
    occupy_standard_descriptors();
    allow_all_open_files(&session->inherited_open_files);
    describe_request(session);
    if (!take_over_signals(session, error) || !capability_require(CAPABILITY_FSGSBASE, error) ||
        !(session->invoker = invoker_find(error)) ||
        !(session->destination = destination_new(options->output, session->invoker, error)) ||
        (options->ready_file && !ready_file_prepare(options->ready_file, error)))
        return NULL;
    return g_steal_pointer(&session);
}

static void retire_all(struct session *session, struct moment end)
{
    while (session->targets->len) {
        struct target *target = session->targets->pdata[0];

        if (!target->ended) {
            bool still_running = !target->proc || !proc_is_gone(target->proc);

            if (target->proc)
                roster_rename(target->seen.roster, target->proc);
            session_end_target(session, target);
            target->seen.still_running = still_running;
            target->seen.end = target->seen.start.ns < end.ns ? end : target->seen.start;
        }
        session_retire(session, target);
    }
}

void session_free(struct session *session)
{
    retire_all(session, moment_now());
    g_clear_pointer(&session->follower, follower_free);
    g_clear_pointer(&session->store, store_free);
    for (guint i = 0; i < session->departures->len; i++)
        sighting_release(&g_array_index(session->departures, struct sighting, i));
    g_clear_pointer(&session->tracer, tracer_free);
    g_clear_pointer(&session->destination, destination_free);
    g_clear_pointer(&session->invoker, invoker_free);
    g_array_unref(session->departures);
    g_ptr_array_unref(session->targets);
    tally_free(session->tally);
    catalogue_free(session->catalogue);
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

bool session_trace(struct session *session, bool attaching, GError **error)
{
    g_autoptr(GError) no_ticks = NULL;

    if (!capability_require(CAPABILITY_BPF, error) || !capability_require(CAPABILITY_BTF, error) ||
        (attaching && !capability_require(CAPABILITY_UPROBES, error)) ||
        !(session->tracer = tracer_new(attaching, session->tally, error)))
        return false;
    session->follower = follower_new(session->tracer, session->tally);
    session->follower_probes = !attaching && capability_require(CAPABILITY_UPROBES, NULL);
    if (capability_require(CAPABILITY_PERF_EVENTS, &no_ticks) &&
        tracer_start_ticks(session->tracer, &no_ticks))
        session->info.tick_hz = TICK_HZ;
    else
        session_explain_no_ticks(session, no_ticks);
    return true;
}

void session_start(struct session *session)
{
    session->store = store_new(session->destination, &session->request, session->options->regions,
                               session->tracer, session->tally);
    session->info.started_us = g_get_real_time();
    session->start = moment_now();
    session->next_poll_ns = session->start.ns + POLL_INTERVAL;
    session->next_round_ns = session->start.ns + ROUND_INTERVAL;
}

bool session_announce(struct session *session, GError **error)
{
    const struct record_options *options = session->options;

    if (options->duration_ns)
        session->deadline_ns = now_ns() + options->duration_ns;
    return !options->ready_file || ready_file_create(options->ready_file, session->invoker, error);
}

static void watch(struct session *session, int fd, struct target *target)
{
    /* If the kernel has no room for it, the next poll notices instead. */
    epoll_ctl(session->events, EPOLL_CTL_ADD, fd,
              &(struct epoll_event){.events = EPOLLIN, .data.ptr = target});
}

void session_watch(struct session *session, int fd)
{
    watch(session, fd, NULL);
}

struct target *session_add_target(struct session *session, pid_t pid, struct proc *proc, int arena)
{
    struct target *target = g_new0(struct target, 1);

    target->proc = proc;
    target->seen = (struct sighting){
        .id = ++session->targets_ever,
        .pid = pid,
        .arena = arena,
        .roster = roster_new(),
        .files = g_ptr_array_new(),
        .start = moment_now(),
    };
    if (proc) {
        watch(session, proc->pidfd, target);
        roster_update(target->seen.roster, proc);
    }
    g_ptr_array_add(session->targets, target);
    return target;
}

void session_place(struct session *session, struct target *target, GArray *placements)
{
    const GArray *before = target->placements;
    struct followed process = {target->seen.id, target->proc, target->thread_word_offset, placements,
                               session->follower_probes};

    if (!session->follower || !target->proc || placements->len == 0 ||
        (before && process.wants_probes == target->probed && before->len == placements->len &&
         memcmp(before->data, placements->data, before->len * sizeof(struct placement)) == 0) ||
        !follower_follow(session->follower, &process))
        return;
    g_clear_pointer(&target->placements, g_array_unref);
    target->placements = g_array_ref(placements);
    target->probed = process.wants_probes;
}

void session_end_target(struct session *session, struct target *target)
{
    if (target->ended)
        return;
    target->ended = true;
    target->seen.end = moment_now();
    if (target->proc)
        epoll_ctl(session->events, EPOLL_CTL_DEL, target->proc->pidfd, NULL);
    g_clear_pointer(&target->proc, proc_unref);
    g_clear_pointer(&target->placements, g_array_unref);
}

void session_retire(struct session *session, struct target *target)
{
    g_array_append_val(session->departures, target->seen);
    g_ptr_array_remove_fast(session->targets, target);
    g_free(target);
}

/* Nothing announces an exec, or the end of a thread. */
static void poll_targets(struct session *session)
{
    for (guint i = 0; i < session->targets->len; i++) {
        struct target *target = session->targets->pdata[i];

        if (target->proc && proc_is_gone(target->proc))
            session_end_target(session, target);
        else if (target->proc)
            roster_update(target->seen.roster, target->proc);
    }
}

static struct record_progress progress_at(uint64_t elapsed_ns, const struct store_totals *totals)
{
    return (struct record_progress){elapsed_ns, totals->processes, totals->threads, totals->entries};
}

static void show_progress(struct session *session)
{
    struct store_totals totals;

    store_check(session->store, &totals, NULL);
    struct record_progress progress = progress_at(now_ns() - session->start.ns, &totals);
    session->options->show_progress(&progress);
}

bool session_wait(struct session *session)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    uint64_t now = now_ns();
    uint64_t until = MAX(now, MIN(session->next_poll_ns, session->deadline_ns));
    int count =
        epoll_wait(session->events, events, EVENTS_AT_ONCE, (int)((until - now + NS_PER_MS - 1) / NS_PER_MS));

    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            session_end_target(session, events[i].data.ptr);
    }
    if (now_ns() < session->next_poll_ns)
        return false;
    poll_targets(session);
    if (session->options->show_progress)
        show_progress(session);
    session->next_poll_ns = now_ns() + POLL_INTERVAL;
    return true;
}

bool session_take_signal(struct session *session, struct signalfd_siginfo *signal)
{
    while (read(session->signals, signal, sizeof(*signal)) == sizeof(*signal)) {
        /* The write that raised one of these has also failed. */
        if (signal->ssi_signo != SIGPIPE && signal->ssi_signo != SIGXFSZ && signal->ssi_signo != SIGIO)
            return true;
    }
    return false;
}

bool session_is_overdue(const struct session *session)
{
    return now_ns() >= session->deadline_ns;
}

static struct sighting sight(struct target *target, struct moment now)
{
    struct sighting sighting = target->seen;

    if (target->proc)
        roster_rename(sighting.roster, target->proc);
    sighting.files = g_ptr_array_copy(sighting.files, NULL, NULL);
    sighting.still_running = !target->ended;
    sighting.end = target->ended ? sighting.end : now;
    return sighting;
}

static void submit_round(struct session *session, struct moment end, bool last)
{
    const GPtrArray *files = catalogue_files(session->catalogue);
    struct round round = {
        .info = session->info,
        .files = g_ptr_array_new(),
        .sightings = g_array_new(FALSE, FALSE, sizeof(struct sighting)),
        .departures = session->departures,
        .last = last,
    };

    round.info.duration_ns = end.ns - session->start.ns;
    round.info.tsc_hz = cycles_per_second(session->start, moment_now());
    g_ptr_array_extend(round.files, (GPtrArray *)files, NULL, NULL);
    for (guint i = 0; i < session->targets->len; i++) {
        struct sighting sighting = sight(session->targets->pdata[i], end);

        g_array_append_val(round.sightings, sighting);
    }
    session->departures_being_stored = session->departures->len;
    session->departures = g_array_new(FALSE, FALSE, sizeof(struct sighting));
    store_submit(session->store, &round);
}

bool session_store(struct session *session, GError **error)
{
    struct store_totals totals;
    uint64_t now = now_ns();

    if ((now >= session->next_round_ns || session->departures->len >= MANY_DEPARTURES) &&
        !store_is_busy(session->store)) {
        session->next_round_ns = now + ROUND_INTERVAL - POLL_INTERVAL / 2;
        submit_round(session, moment_now(), false);
    }
    return store_check(session->store, &totals, error);
}

void session_flush(struct session *session)
{
    store_wait(session->store);
    if (session->departures->len)
        submit_round(session, moment_now(), false);
    store_wait(session->store);
    session->departures_being_stored = 0;
}

bool session_finish(struct session *session, struct moment end, struct record_result *result, GError **error)
{
    struct store_totals totals;

    if (session->tracer)
        tracer_stop_ticks(session->tracer);
    retire_all(session, end);
    g_clear_pointer(&session->follower, follower_free);
    submit_round(session, end, true);
    store_wait(session->store);

    bool stored = store_check(session->store, &totals, error);
    result->totals = progress_at(end.ns - session->start.ns, &totals);
    result->written = totals.written;
    result->counted = totals.armed_processes > 0;
    result->has_losses = totals.has_losses;
    return stored;
}
