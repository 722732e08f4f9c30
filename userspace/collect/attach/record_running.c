/*
 * The main loop of an attach. discovery.h finds the processes and looks after them.
 *
 * The gates are raised by the semaphores of uprobes. So if the collector dies, the kernel lowers them, and
 * the processes stop counting.
 */
#include "collect/attach/record_running.h"

#include "collect/attach/discovery.h"
#include "collect/kernel/capability.h"
#include "collect/modules/region_names.h"
#include "collect/session/round_schedule.h"
#include "collect/session/session.h"
#include "collect/session/session_ebpf.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

/*
 * `./service & dbmbpf record -p $!` may find the shell's fork before its exec, or the dynamic loader at work.
 */
#define WAIT_FOR_EXEC NS_PER_SECOND
#define WAIT_FOR_CONSTRUCTORS (3 * NS_PER_SECOND)

typedef struct attach {
    struct attach_context context;
    struct session *session;
    struct discovery *discovery;
    struct proc *root; /* NULL without -p */
} Attach;

static void attach_clear(struct attach *attach)
{
    if (attach->session)
        session_stop_bursts(attach->session);
    if (attach->discovery)
        discovery_close(attach->discovery);
    g_clear_pointer(&attach->context.process_watch, process_watch_free);
    /*
     * The session clears the processes' counters. Only then may discovery unlock them for other collectors.
     */
    g_clear_pointer(&attach->session, session_free);
    g_clear_pointer(&attach->discovery, discovery_free);
    g_clear_pointer(&attach->context.control_writer, control_writer_free);
    g_clear_pointer(&attach->context.arena_owners, arena_owners_free);
    g_clear_pointer(&attach->root, proc_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Attach, attach_clear)

/* The kernel's ID of a cgroup is its folder's inode. */
static bool find_cgroup(const char *path, uint64_t *id, GError **error)
{
    struct statfs system;
    struct stat status;

    if (stat(path, &status) != 0 || statfs(path, &system) != 0)
        return fail_errno(error, errno, "--cgroup takes a folder such as /sys/fs/cgroup/system.slice, not %s",
                          path);
    if (system.f_type != CGROUP2_SUPER_MAGIC || !S_ISDIR(status.st_mode))
        return fail(error, DBMBPF_ERROR_FOREIGN,
                    "%s is not a cgroup of version 2; 'findmnt -t cgroup2' shows where those are", path);
    *id = status.st_ino;
    return true;
}

static bool prepare(struct attach *attach, uint64_t cgroup_id, GError **error)
{
    static const enum watch_scope scopes[SCOPE_COUNT] = {
        [SCOPE_PID] = WATCH_TREE, [SCOPE_MACHINE] = WATCH_ALL, [SCOPE_CGROUP] = WATCH_CGROUP};
    struct session *session = attach->session;
    struct attach_context *context = &attach->context;

    if (!capability_require(CAPABILITY_PRIVILEGES, error) ||
        !session_ebpf_start(session, scopes[session->options->scope], cgroup_id, error) ||
        !(context->process_watch = process_watch_new(session->ebpf, attach->root, error)))
        return false;
    context->session = session;
    context->control_writer = control_writer_new(&session->request);
    context->arena_owners = arena_owners_new();
    attach->discovery = discovery_new(context, attach->root ? attach->root->pid : 0);
    session_wake_on(session, process_watch_fd(context->process_watch));
    return discovery_check_existing(attach->discovery, error);
}

/* Says why no process could be recorded. */
static bool fail_with_refusal(const struct attach *attach, GError **error)
{
    const GError *refusal = discovery_first_refusal(attach->discovery);
    const char *unread = code_files_first_unread(attach->session->code_files);

    if (refusal)
        return fail(error, refusal->code, "no process could be recorded. Of the first: %s", refusal->message);
    if (unread)
        return fail(error, DBMBPF_ERROR_SYSTEM,
                    "no dbmbpf notes were found, but not every file could be read; try again once it can. %s",
                    unread);
    if (attach->root)
        return fail(error, DBMBPF_ERROR_NO_NOTES,
                    "neither its executable nor its libraries have dbmbpf notes, nor have those of any "
                    "descendant; rebuild it with dbmbpf-cc or dbmbpf-c++, and start it again");
    return fail(error, DBMBPF_ERROR_NO_NOTES,
                "no process with dbmbpf notes was found; build the programs with dbmbpf-cc or dbmbpf-c++");
}

/*
 * With -p: waits until some process has passed its checks, so that a mistake is told before anything is
 * armed.
 */
static bool await_first_process(struct attach *attach, GError **error)
{
    uint64_t start = now_ns();

    for (bool polled = false;;) {
        uint64_t next_ns = discovery_update(attach->discovery, polled);
        unsigned checked;
        unsigned starting;

        discovery_count(attach->discovery, &checked, &starting);
        if (!discovery_check(attach->discovery, error))
            return false;
        if (checked)
            return true;
        if (starting && now_ns() - start >= WAIT_FOR_CONSTRUCTORS)
            return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                        "it has not finished starting, or is stopped; try again once it runs");
        if (!starting && now_ns() - start >= WAIT_FOR_EXEC)
            return fail_with_refusal(attach, error);
        polled = session_wait(attach->session, next_ns);
    }
}

static bool check_regions(const struct session *session, GError **error)
{
    const GPtrArray *files = module_files_all(session->module_files);
    g_autoptr(GHashTable) names = region_names_new();

    for (guint i = 0; session->options->regions && i < files->len; i++)
        region_names_add(names, files->pdata[i], MODULE_WAIT_FOR_GOOD);
    return region_names_check(names, session->options->regions, error);
}

/* Returns why the recording is over, or NULL. */
static const char *find_ending(struct attach *attach)
{
    struct session *session = attach->session;
    struct signalfd_siginfo signal;

    if (attach->root && process_watch_count(attach->context.process_watch) == 0)
        return "the process exited, and left no descendant";
    while (session_take_signal(session, &signal)) {
        if (signal.ssi_signo != SIGCHLD)
            return session_why_stopped(session, (int)signal.ssi_signo);
    }
    return session_is_overdue(session) ? session_why_overdue(session) : NULL;
}

static bool begin(struct attach *attach, GError **error)
{
    struct session *session = attach->session;

    if (attach->root && (!await_first_process(attach, error) || !check_regions(session, error)))
        return false;
    session_start(session, control_writer_set_burst, attach->context.control_writer);
    discovery_begin(attach->discovery);
    for (uint64_t next_ns = 0; discovery_is_beginning(attach->discovery) && !session->info.ending;) {
        next_ns = discovery_update(attach->discovery, session_wait(session, next_ns));
        session->info.ending = find_ending(attach);
    }
    return discovery_check(attach->discovery, error) && cti_patches_check(session->cti_patches, error) &&
           session_announce(session, error);
}

static bool watch(struct attach *attach, GError **error)
{
    struct session *session = attach->session;

    for (uint64_t next_ns = 0; !session->info.ending;) {
        next_ns = discovery_update(attach->discovery, session_wait(session, next_ns));
        if (!discovery_check(attach->discovery, error) || !round_schedule_start_if_due(session, error))
            return false;
        session->info.ending = find_ending(attach);
    }
    return true;
}

static bool record(struct attach *attach, struct record_result *result, GError **error)
{
    struct session *session = attach->session;
    struct store_totals totals;
    bool watched = watch(attach, error);

    session_stop_bursts(session);
    discovery_close(attach->discovery);
    if (watched)
        return session_finish(session, moment_now(), result, error) &&
               (session->processes_ever > 0 || fail_with_refusal(attach, error)) &&
               session_check_outcome(session, error);
    store_wait(session->store);
    store_check(session->store, &totals, NULL);
    result->written = totals.written;
    return false;
}

bool record_running(const struct record_options *options, struct record_result *result, GError **error)
{
    g_auto(Attach) attach = {.session = session_new(options, error)};
    uint64_t cgroup_id = 0;

    /* A wrong PID or path is reported before missing privileges, since no privilege would help with it. */
    if (!attach.session || (options->scope == SCOPE_PID && !(attach.root = proc_open(options->pid, error))) ||
        (options->scope == SCOPE_CGROUP && !find_cgroup(options->cgroup, &cgroup_id, error)))
        return false;
    if (prepare(&attach, cgroup_id, error) && begin(&attach, error) && record(&attach, result, error))
        return true;
    if (attach.root)
        g_prefix_error(error, "cannot record process %d: ", options->pid);
    return false;
}
