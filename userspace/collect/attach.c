/* Records a running process. The uprobes are the switch, so the kernel turns it off if the collector dies. */
#include "collect/arena_file.h"
#include "collect/capability.h"
#include "collect/probes.h"
#include "collect/regions.h"
#include "collect/remote.h"
#include "collect/seccomp.h"
#include "collect/session.h"

#include <sys/file.h>

#define PRESENCE_CYCLES 5000000000
/* A process with no probed module left cannot say that it has loaded a library. */
#define RESCAN_INTERVAL (90 * NS_PER_MS)

typedef struct attachment {
    struct session *session;
    struct remote *remote;
    struct probes *probes; /* NULL unless the process is to be counting */
    struct target *target;
    uint32_t old_modules; /* in the arena before this recording */
    unsigned refusals_tallied;
    uint64_t next_scan_ns;
    bool notified;
} Attachment;

static void attachment_clear(struct attachment *attachment)
{
    /* The lock on the process lasts until the links are closed. */
    g_clear_pointer(&attachment->session, session_free);
    g_clear_pointer(&attachment->remote, remote_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Attachment, attachment_clear)

static bool check_control(const struct attachment *attachment, struct control_process *control,
                          GError **error)
{
    if (!remote_read_control(attachment->remote, control))
        return fail(error, DBMBPF_ERROR_DAMAGED, "its control block cannot be read; restart it");
    if (control->version != LAYOUT_VERSION)
        return fail(error, DBMBPF_ERROR_VERSION,
                    "its runtime has layout version %u and this dbmbpf has %d; rebuild it with this "
                    "version of dbmbpf-cc",
                    control->version, LAYOUT_VERSION);
    if (control->launched)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                    "it was started under 'dbmbpf record -- COMMAND', which keeps its switch; start it again "
                    "on its own");
    return true;
}

static bool check_failure(unsigned failure, GError **error)
{
    return failure == CONTROL_OK ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED, "%s", control_failure_text(failure));
}

static bool check_modules(const struct attachment *attachment, GError **error)
{
    const GArray *placements = attachment->remote->placements;
    g_autoptr(GHashTable) names = region_names_new();

    for (guint i = 0; i < placements->len; i++) {
        const struct module_file *file = g_array_index(placements, struct placement, i).file;
        g_autoptr(Image) image = module_file_open(file, error);
        const struct notes *notes = image ? image_notes(image, error) : NULL;

        if (!notes || !check_failure(file->uses_gs ? CONTROL_USES_GS : CONTROL_OK, error))
            return false;
        region_names_add(names, notes);
    }
    return region_names_check(names, attachment->session->options->regions, error);
}

static bool lock_process(const struct proc *proc, GError **error)
{
    return flock(proc->directory, LOCK_EX | LOCK_NB) == 0 ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED,
                "another collector is already recording it; wait for that one to end, or stop it");
}

static bool attach_probes(struct attachment *attachment, GError **error)
{
    const GArray *placements = attachment->remote->placements;

    for (guint i = 0; attachment->probes && i < placements->len; i++) {
        if (!probes_attach(attachment->probes, g_array_index(placements, struct placement, i).file, error))
            return false;
    }
    return true;
}

static void rescan(struct attachment *attachment)
{
    const GPtrArray *refusals = attachment->remote->refusals;
    struct tally *tally = attachment->session->tally;
    g_autoptr(GError) error = NULL;

    remote_scan(attachment->remote);
    attachment->next_scan_ns = now_ns() + RESCAN_INTERVAL;
    if (!attach_probes(attachment, &error) && !proc_is_gone(attachment->remote->proc))
        tally_add(tally, LOSS_UNREADABLE_MODULE, error->message, 1);
    for (; attachment->refusals_tallied < refusals->len; attachment->refusals_tallied++)
        tally_add(tally, LOSS_UNREADABLE_MODULE,
                  ((const GError *)refusals->pdata[attachment->refusals_tallied])->message, 1);
}

static const struct module_file *file_with_control(const GArray *placements, uint64_t control)
{
    for (guint i = 0; i < placements->len; i++) {
        const struct placement *placement = &g_array_index(placements, struct placement, i);

        if (placement->bias + image_module(placement->file->image)->control == control)
            return placement->file;
    }
    return NULL;
}

/* The table is read after the scan, so a module that it shows as loaded is the one that the scan found. */
static void match_modules(struct attachment *attachment, uint32_t count)
{
    const struct sighting *seen = &attachment->target->seen;

    for (uint32_t i = seen->files->len; i < count; i++) {
        struct arena_module module = arena_read_module(seen->arena, i);
        const struct module_file *file =
            module.unloaded ? NULL : file_with_control(attachment->remote->placements, module.control);

        g_ptr_array_add(seen->files, (void *)file);
        if (!file && !(module.unloaded && i < attachment->old_modules))
            tally_add(attachment->session->tally, LOSS_UNREADABLE_MODULE,
                      "it was unloaded before the collector could open it", 1);
    }
}

/* Catches up with the process, which may be waiting for that. */
static bool look(struct attachment *attachment, GError **error)
{
    struct sighting *seen = &attachment->target->seen;
    bool notified = tracer_take_notifications(attachment->session->tracer);
    g_autoptr(GError) failure = NULL;
    struct control_process control;
    struct arena_header header = {0};

    attachment->notified |= notified;
    remote_stay_present(attachment->remote, __rdtsc() + PRESENCE_CYCLES);
    if (check_control(attachment, &control, &failure) && check_failure(control.failure, &failure) &&
        control.arena && seen->arena < 0)
        seen->arena = remote_open_arena(attachment->remote, control.arena, &failure);
    if (failure && !proc_is_gone(attachment->remote->proc)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (seen->arena >= 0 && !arena_read_header(seen->arena, &header, NULL))
        return true;
    if (seen->arena >= 0 ? header.changes != header.acknowledged || header.module_count > seen->files->len
                         : now_ns() >= attachment->next_scan_ns) {
        rescan(attachment);
        match_modules(attachment, header.module_count);
        if (seen->arena >= 0) {
            remote_new_epoch(attachment->remote, seen->arena);
            arena_acknowledge(seen->arena, header.changes);
        }
    }
    session_place(attachment->session, attachment->target, attachment->remote->placements);
    return true;
}

static bool gates_have_fallen(const struct attachment *attachment)
{
    unsigned raised;
    unsigned lowered;

    remote_count_gates(attachment->remote, &raised, &lowered);
    return raised == 0 && lowered > 0;
}

static bool open_old_arena(struct attachment *attachment, const struct control_process *control,
                           GError **error)
{
    struct control_request *request = &attachment->session->request;
    struct sighting *seen = &attachment->target->seen;
    struct arena_header header = {0};

    if (control->arena &&
        ((seen->arena = remote_open_arena(attachment->remote, control->arena, error)) < 0 ||
         !arena_read_header(seen->arena, &header, error) || !arena_clear_slots(seen->arena, error)))
        return false;
    attachment->old_modules = header.module_count;
    while (request->session == control->request.session || request->session == header.session)
        request->session++;
    return true;
}

/* Whatever can be refused beforehand is refused here. */
static bool prepare(struct attachment *attachment, GError **error)
{
    struct session *session = attachment->session;
    struct proc *proc = attachment->remote->proc;
    struct control_process control;

    /* Memory may be there this time. */
    if (!check_control(attachment, &control, error) ||
        (control.failure != CONTROL_NO_MEMORY && !check_failure(control.failure, error)) ||
        !lock_process(proc, error) || !check_modules(attachment, error) ||
        !session_trace(session, true, error) || !seccomp_allows_arming(proc, error))
        return false;

    struct target *target = attachment->target = session_add_target(session, proc->pid, proc_ref(proc), -1);
    g_autofree char *name = proc_thread_name(proc, proc->pid);
    g_strlcpy(target->seen.name, name ? name : "", sizeof(target->seen.name));
    target->thread_word_offset = control.thread_word_offset;
    target->placements = g_array_ref(attachment->remote->placements);
    struct followed process = {target->seen.id, proc, target->thread_word_offset, target->placements, false};
    return follower_follow_now(session->follower, &process, error) &&
           check_control(attachment, &control, error) && open_old_arena(attachment, &control, error);
}

static bool arm(struct attachment *attachment, GError **error)
{
    struct session *session = attachment->session;

    session->info.pid = (uint32_t)attachment->target->seen.pid;
    session_watch(session, tracer_notifications(session->tracer));
    session_start(session);
    attachment->target->seen.start = session->start;
    attachment->probes = tracer_probes(session->tracer);
    session->request.present_until = __rdtsc() + PRESENCE_CYCLES;
    if (!attach_probes(attachment, error) || !remote_request(attachment->remote, &session->request, error))
        return false;
    remote_new_epoch(attachment->remote, attachment->target->seen.arena);
    if (gates_have_fallen(attachment))
        return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                    "the kernel attached the uprobes but did not raise their semaphores; use "
                    "'dbmbpf record -- COMMAND'");
    return look(attachment, error) && session_announce(session, error);
}

/* Returns why the recording is over, or NULL. */
static const char *find_ending(struct attachment *attachment)
{
    struct session *session = attachment->session;
    struct signalfd_siginfo signal;

    if (attachment->target->ended)
        return "the process exited, or started another program";
    while (session_take_signal(session, &signal)) {
        if (signal.ssi_signo != SIGCHLD)
            return session_format(session, "stopped by SIG%s", sigabbrev_np((int)signal.ssi_signo));
    }
    return session_is_overdue(session) ? "the time was up" : NULL;
}

static bool watch(struct attachment *attachment, GError **error)
{
    struct session *session = attachment->session;

    while (!session->info.ending) {
        session_wait(session);
        if (!look(attachment, error) || !session_store(session, error))
            return false;
        session->info.ending = find_ending(attachment);
    }
    return true;
}

/* Returns when the counting stopped. */
static struct moment disarm(struct attachment *attachment)
{
    look(attachment, NULL);
    remote_request(attachment->remote, &(struct control_request){0}, NULL);
    remote_new_epoch(attachment->remote, attachment->target->seen.arena);
    struct moment end = attachment->target->ended ? attachment->target->seen.end : moment_now();
    if (attachment->notified && attachment->target->seen.arena < 0)
        tally_add(attachment->session->tally, LOSS_UNREADABLE_PROCESS,
                  "it ended before the collector could open its counters", 1);
    return end;
}

static bool record(struct attachment *attachment, struct record_result *result, GError **error)
{
    struct store_totals totals;

    if (!prepare(attachment, error) || !arm(attachment, error))
        return false;
    bool watched = watch(attachment, error);
    struct moment end = disarm(attachment);
    if (watched)
        return session_finish(attachment->session, end, result, error);
    store_wait(attachment->session->store);
    store_check(attachment->session->store, &totals, NULL);
    result->written = totals.written;
    return false;
}

bool record_process(const struct record_options *options, pid_t pid, struct record_result *result,
                    GError **error)
{
    g_auto(Attachment) attachment = {0};

    /* A wrong PID is said first, since no privilege would help with that. */
    struct proc *proc = (attachment.session = session_new(options, error)) ? proc_open(pid, error) : NULL;
    if (!proc)
        return false;
    proc_unref(proc);
    if (capability_require(CAPABILITY_PRIVILEGES, error) &&
        (attachment.remote = remote_open(pid, attachment.session->catalogue, error)) &&
        record(&attachment, result, error))
        return true;
    g_prefix_error(error, "cannot record process %d: ", pid);
    return false;
}
