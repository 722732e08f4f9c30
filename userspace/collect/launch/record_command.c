/*
 * The main loop of a launch. Exact counting needs no privileges; with them there are ticks and probes too.
 *
 * The command finds the collector through LAUNCH_VARIABLE, which names the sockets (launch_sockets.h) and the
 * page with the gate (gate_page.h). Each counted process among its descendants then announces itself
 * (process_tree.h).
 */
#include "collect/launch/record_command.h"

#include "collect/kernel/capability.h"
#include "collect/launch/child.h"
#include "collect/launch/launch_sockets.h"
#include "collect/launch/process_tree.h"
#include "collect/modules/module_jobs.h"
#include "collect/session/round_schedule.h"
#include "collect/session/session.h"
#include "collect/session/session_ebpf.h"
#include "collect/workers/remote_fs.h"
#include "recording/ending.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

/* For reading the messages that are left once the gate is down. Only a hostile process keeps sending then. */
#define LAST_MESSAGES_LIMIT (10 * NS_PER_SECOND)
/*
 * A process that waits for answers also waits before it unloads a library, and sends no message about that.
 */
#define ANSWER_INTERVAL (2 * NS_PER_MS)
/* Descendants that end this soon after the command, as in a pipeline or after a kill, are recorded whole. */
#define TIME_TO_END (250 * NS_PER_MS)
#define CHECK_INTERVAL_WHILE_ENDING (10 * NS_PER_MS)

typedef struct launch {
    struct session *session;
    struct gate_page *page;
    struct launch_sockets *sockets;
    struct process_tree *tree;
    struct exec_tracer *exec_tracer; /* NULL unless the command is translated */
    struct record_result *result;
    const char *program;
    pid_t child;           /* 0 unless it is running */
    bool was_told_to_stop; /* by a signal, which the command got too */
    int late_signal;       /* a signal that came after the command's end, or 0 */
    bool has_descendants;  /* as far as is known, after the command's end */
} Launch;

static void stop_listening(struct launch *launch)
{
    if (launch->session)
        session_stop_bursts(launch->session);
    g_clear_pointer(&launch->tree, process_tree_free);
    g_clear_pointer(&launch->exec_tracer, exec_tracer_free);
    g_clear_pointer(&launch->sockets, launch_sockets_free);
    g_clear_pointer(&launch->page, gate_page_free);
}

static void launch_clear(struct launch *launch)
{
    stop_listening(launch);
    g_clear_pointer(&launch->session, session_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Launch, launch_clear)

/* A launch goes on without BPF, unless -e asks for events. */
static bool start_ebpf_if_possible(struct session *session, GError **error)
{
    g_autoptr(GError) failure = NULL;

    if (!capability_require(CAPABILITY_PRIVILEGES, &failure))
        session->info.why_no_ticks = "recorded without privileges";
    else if (!session_ebpf_start(session, WATCH_TREE, 0, &failure))
        session_ebpf_explain_no_ticks(session, failure);
    if (!failure || !session->options->event_count)
        return true;
    g_propagate_prefixed_error(error, g_steal_pointer(&failure), "cannot use -e: ");
    return false;
}

static int find_own_file(const char *name)
{
    g_autofree char *path = g_find_program_in_path(name);

    return path ? open(path, O_PATH | O_CLOEXEC) : -1;
}

/*
 * After nothing was recorded: gives a better error if the command is annotated but has no C library. Such a
 * program is not refused beforehand, since it may start others that can be counted.
 */
static void blame_missing_libc(const char *name, GError **error)
{
    g_auto(Descriptor) handle = find_own_file(name);
    g_auto(Descriptor) file = remote_fs_has_notes(handle) == 1 ? remote_fs_reopen(handle) : -1;

    if (file < 0 || !module_job_lacks_libc(file))
        return;
    g_clear_error(error);
    fail(error, DBMBPF_ERROR_UNSUPPORTED,
         "nothing was recorded: %s was linked with -nostdlib, or with -static -nostartfiles, and counting "
         "needs the C library and its start files; link it with them",
         name);
}

/* Refuses a command that was not built for what is requested, before it runs. Any other fault shows later. */
static bool check_own_file(const struct session *session, const char *name, GError **error)
{
    g_auto(Descriptor) handle = find_own_file(name);

    if (session->options->translates || session->request.in_bursts || remote_fs_has_notes(handle) != 1)
        return true;
    g_auto(Descriptor) file =
        remote_fs_holds(handle) ? g_steal_fd(&handle) : descriptor_reopen(handle, O_RDONLY);
    struct module_files *own = module_files_new(session->request.traces);
    module_files_add(own, file, NULL, NULL);
    bool allowed = module_files_allow(module_files_all(own), &session->request, error);
    module_files_free(own);
    return allowed;
}

static bool start_translator(struct launch *launch, struct child_setup *setup, GError **error)
{
    struct session *session = launch->session;

    session->translator =
        translator_start(launch_sockets_twins_listeners(launch->sockets), session->sudo_user, error);
    if (!session->translator)
        return false;
    setup->dispatcher = translator_dispatcher_file(session->translator);
    setup->exec_tracer = launch->exec_tracer =
        exec_tracer_new(setup->dispatcher, launch_sockets_prefix(launch->sockets), session->loss_counts);
    return true;
}

/* A translated program is told of the collector by other means. Its annotated modules must stay dormant. */
static char **make_environment(const struct launch *launch)
{
    char **environment = sudo_user_environment(launch->session->sudo_user, g_get_environ());

    return launch->exec_tracer
               ? g_environ_unsetenv(environment, LAUNCH_VARIABLE)
               : g_environ_setenv(environment, LAUNCH_VARIABLE, launch_sockets_prefix(launch->sockets), TRUE);
}

static bool start(struct launch *launch, char **command, GError **error)
{
    struct session *session = launch->session;
    struct child_setup setup = {
        .arguments = command,
        .sudo_user = session->sudo_user,
        .mask = session->inherited_mask,
        .open_files = session->inherited_open_files,
    };

    g_autofree char *line = g_strjoinv(" ", command);

    launch->program = command[0];
    session->info.command = session_format(session, "%s", line);
    if (!check_own_file(session, command[0], error) || !start_ebpf_if_possible(session, error) ||
        !(launch->page = gate_page_new(&session->request, error)) ||
        !(launch->sockets = launch_sockets_new(launch->page, error)) ||
        (session->options->translates && !start_translator(launch, &setup, error)))
        return false;
    launch->tree = process_tree_new(session, launch->page, launch->sockets, launch->exec_tracer);

    g_auto(GStrv) environment = make_environment(launch);
    setup.environment = environment;
    session->renew_heartbeat = gate_page_renew_heartbeat;
    session->heartbeat_data = launch->page;
    gate_page_renew_heartbeat(launch->page);
    session_start(session, gate_page_set_burst, launch->page);
    pid_t child = child_start(&setup, &launch->result->start_status, error);
    launch->child = MAX(child, 0);
    if (child > 0)
        g_debug("started %s as process %d, with " LAUNCH_VARIABLE "=%s", command[0], child,
                launch_sockets_prefix(launch->sockets));
    return child > 0;
}

/* While the collector is its tracer, waitpid() also tells of its stops. */
static void check_command(struct launch *launch)
{
    int *status = &launch->result->wait_status;
    pid_t news = waitpid(launch->child, status, WNOHANG);

    if (news <= 0 || !WIFSTOPPED(*status))
        launch->child = news ? 0 : launch->child;
    else if (launch->exec_tracer)
        exec_tracer_handle_stop(launch->exec_tracer, news, *status);
    else
        ptrace(PTRACE_DETACH, news, NULL, *status >> 16 ? 0L : WSTOPSIG(*status));
}

static void take_signals(struct launch *launch)
{
    struct signalfd_siginfo signal;

    while (session_take_signal(launch->session, &signal)) {
        int number = (int)signal.ssi_signo;

        if (number == SIGCHLD && launch->exec_tracer)
            exec_tracer_update(launch->exec_tracer);
        if (!launch->child) {
            launch->late_signal = number == SIGCHLD ? launch->late_signal : number;
            continue;
        }
        launch->was_told_to_stop |=
            number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT;
        child_forward(launch->child, &signal);
        check_command(launch);
    }
}

/* Waits for something to happen, and deals with it. True if the session polled. */
static bool update(struct launch *launch, uint64_t until_ns)
{
    struct session *session = launch->session;
    bool polled = session_wait(session, session->request.answers ? MIN(until_ns, now_ns() + ANSWER_INTERVAL)
                                                                 : until_ns);

    gate_page_renew_heartbeat(launch->page);
    take_signals(launch);
    process_tree_update(launch->tree, polled);
    if (polled && session->translator)
        translator_check(session->translator);
    if (polled)
        process_tree_refuse_filtered(launch->tree, launch_sockets_take_refusals(launch->sockets));
    return polled;
}

static bool watch_command(struct launch *launch, GError **error)
{
    while (launch->child && !session_is_overdue(launch->session)) {
        update(launch, UINT64_MAX);
        if (launch->child && !round_schedule_start_if_due(launch->session, error))
            return false;
    }
    return true;
}

static bool goes_on(const struct launch *launch)
{
    return launch->has_descendants && !launch->late_signal && !session_is_overdue(launch->session);
}

/*
 * After the command's end. Its descendants get a moment to end too. With --duration they are followed longer.
 */
static bool watch_descendants(struct launch *launch, GError **error)
{
    const struct record_options *options = launch->session->options;

    launch->has_descendants = process_tree_has_descendants(launch->tree);
    for (uint64_t end_ns = now_ns() + TIME_TO_END; goes_on(launch) && now_ns() < end_ns;) {
        update(launch, now_ns() + CHECK_INTERVAL_WHILE_ENDING);
        launch->has_descendants = process_tree_has_descendants(launch->tree);
        if (launch->has_descendants && !round_schedule_start_if_due(launch->session, error))
            return false;
    }
    if (!options->duration_ns || launch->was_told_to_stop) {
        launch->result->was_outlived = launch->has_descendants && !session_is_overdue(launch->session);
        return true;
    }
    if (goes_on(launch) && options->show_following)
        options->show_following();
    while (goes_on(launch)) {
        if (update(launch, UINT64_MAX))
            launch->has_descendants = process_tree_has_descendants(launch->tree);
        if (launch->has_descendants && !round_schedule_start_if_due(launch->session, error))
            return false;
    }
    return true;
}

static const char *describe_ending(const struct launch *launch)
{
    struct session *session = launch->session;
    int status = launch->result->wait_status;
    bool was_following = launch->has_descendants && !launch->result->was_outlived;

    if (was_following && launch->late_signal)
        return session_why_stopped(session, launch->late_signal);
    if (launch->child || was_following)
        return session_why_overdue(session);
    if (WIFSIGNALED(status))
        return session_format(session, ENDING_COMMAND "was killed by signal %d (%s)", WTERMSIG(status),
                              g_strsignal(WTERMSIG(status)));
    return session_format(session, ENDING_COMMAND "exited with status %d", WEXITSTATUS(status));
}

/* Call before the gate is lowered. After that, a process could do some uncounted work and end unnoticed. */
static void report_survivors(struct launch *launch)
{
    unsigned all = process_tree_count_descendants(launch->tree);

    process_tree_update(launch->tree, false);
    unsigned annotated = process_tree_count_annotated(launch->tree);

    loss_counts_add(launch->session->loss_counts, LOSS_OUTLIVED, NULL, annotated);
    loss_counts_add(launch->session->loss_counts, LOSS_OTHERS_OUTLIVED, NULL, all - MIN(all, annotated));
}

static bool record(struct launch *launch, GError **error)
{
    struct session *session = launch->session;
    bool watched = session_announce(session, error) && watch_command(launch, error) &&
                   (launch->child || watch_descendants(launch, error));

    session_stop_bursts(session);
    if (launch->result->was_outlived)
        report_survivors(launch);
    loss_counts_add(session->loss_counts, LOSS_GATE, NULL, !launch_sockets_is_intact(launch->sockets));
    process_tree_remove_patches(launch->tree);
    if (session->trace_queue && (launch->child || launch->has_descendants))
        trace_queue_note_leaving(session->trace_queue);
    session->renew_heartbeat = NULL;
    gate_page_end_heartbeat(launch->page);
    gate_page_lower(launch->page);
    if (session->translator)
        translator_tell(session->translator, CONTROL_STOP);
    process_tree_refuse_filtered(launch->tree, launch_sockets_take_refusals(launch->sockets));
    struct moment end = moment_now();
    while (!process_tree_update(launch->tree, false) && now_ns() < end.ns + LAST_MESSAGES_LIMIT)
        round_schedule_start_if_due(session, NULL);
    bool found = watched && process_tree_close(launch->tree, error);
    if (watched && !found && !session->processes_ever)
        blame_missing_libc(launch->program, error);
    stop_listening(launch);

    session->info.ending = watched ? describe_ending(launch) : "the collector failed";
    return session_finish(session, end, launch->result, found ? error : NULL) && found &&
           session_check_outcome(session, error);
}

bool record_command(const struct record_options *options, char **command, struct record_result *result,
                    GError **error)
{
    g_auto(Launch) launch = {.session = session_new(options, error), .result = result};

    if (!launch.session || !start(&launch, command, error))
        return false;
    g_autoptr(GError) failure = NULL;
    bool recorded = record(&launch, &failure);

    session_ebpf_free(launch.session);
    if (failure && launch.child && options->show_early_failure)
        options->show_early_failure(failure);
    if (launch.child)
        g_debug("closed the recording of process %d", launch.child);
    /* The recording may have ended first. The command's exit status is still to be passed on. */
    while (launch.child) {
        poll(&(struct pollfd){.fd = launch.session->signals, .events = POLLIN}, 1, -1);
        take_signals(&launch);
    }
    if (failure)
        g_propagate_error(error, g_steal_pointer(&failure));
    return recorded;
}
