#include "collect/launch/process_tree.h"

#include "collect/arena/allowance.h"
#include "collect/arena/arena_file.h"
#include "collect/kernel/capability.h"
#include "collect/kernel/probes.h"
#include "collect/launch/descendants.h"
#include "collect/launch/inbox.h"
#include "collect/launch/launched_process.h"
#include "collect/launch/silent_processes.h"

#include <sys/stat.h>

#define MAX_PROCESSES (1 << 20)
#define MESSAGES_AT_ONCE 64
#define MAX_DEPTH 32
/* A process that waits makes no further change. */
#define ATTEMPTS 4

struct process_tree {
    struct session *session;
    struct answering answering;
    struct inbox *inbox;
    struct silent_processes *silent_processes; /* NULL without privileges */
    bool has_uprobes;
    bool is_asked_for_memory;
    unsigned filtered;
    pid_t known_descendant; /* spares a search for others while it lives */
    GHashTable *processes;  /* by identity */
    GPtrArray *present;     /* the members that have a target */
    char *first_refusal;
};

static void launched_free(void *launched)
{
    g_ptr_array_unref(((struct launched_process *)launched)->files);
    descriptor_close(&((struct launched_process *)launched)->memory);
    g_free(launched);
}

struct process_tree *process_tree_new(struct session *session, struct launch_channel *launch_channel)
{
    struct process_tree *process_tree = g_new(struct process_tree, 1);

    *process_tree = (struct process_tree){
        .session = session,
        .inbox = inbox_new(session, launch_channel_listeners(launch_channel)),
        .answering.session = session,
        .answering.launch_channel = launch_channel,
        .answering.switching = session->request.transfers ? SWITCH_ON : SWITCH_NOTHING,
        .answering.answered_at = machine_cycles(),
        .silent_processes = session->ebpf ? silent_processes_new(session, NULL) : NULL,
        .has_uprobes = session->ebpf && capability_require(CAPABILITY_UPROBES, NULL),
        .processes = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, launched_free),
        .present = g_ptr_array_new(),
    };
    return process_tree;
}

void process_tree_free(struct process_tree *process_tree)
{
    inbox_free(process_tree->inbox);
    g_clear_pointer(&process_tree->silent_processes, silent_processes_free);
    g_ptr_array_unref(process_tree->present);
    g_hash_table_unref(process_tree->processes);
    g_free(process_tree->first_refusal);
    g_free(process_tree);
}

static void refuse(struct process_tree *process_tree, const char *loss, const char *detail,
                   const char *reason)
{
    loss_counts_add(process_tree->session->loss_counts, loss, detail, 1);
    if (!process_tree->first_refusal)
        process_tree->first_refusal = g_strdup(reason);
}

static void turn_away(struct process_tree *process_tree, const char *reason)
{
    refuse(process_tree, LOSS_UNREADABLE_PROCESS, reason, reason);
}

static void loss_counts_uncounted(struct process_tree *process_tree, const struct launched_process *launched)
{
    struct session *session = process_tree->session;
    g_autoptr(GError) error = NULL;

    loss_counts_add(session->loss_counts, LOSS_UNREADABLE_MODULE, "the process did not send its file",
                    launched_unheard_modules(launched));
    if (!session->request.traces && !module_files_allow(launched->files, &session->request, &error))
        loss_counts_add(session->loss_counts, LOSS_REFUSED, error->message, 1);
}

static void retire(struct process_tree *process_tree, guint index)
{
    struct launched_process *launched = g_ptr_array_steal_index_fast(process_tree->present, index);

    loss_counts_uncounted(process_tree, launched);
    descriptor_close(&launched->memory);
    session_retire(process_tree->session, g_steal_pointer(&launched->recorded));
}

/* Messages from a process that has ended may still be waiting, unless `heard_all`. */
static void retire_ended(struct process_tree *process_tree, bool heard_all)
{
    for (guint i = process_tree->present->len; i-- > 0;) {
        struct launched_process *launched = process_tree->present->pdata[i];

        if (!launched->recorded->ended || (!heard_all && launched_unheard_modules(launched)))
            continue;
        retire(process_tree, i);
    }
}

static void renew_allowances(struct process_tree *process_tree)
{
    process_tree->is_asked_for_memory = false;
    for (guint i = process_tree->present->len; i-- > 0;) {
        struct recorded_process *recorded =
            ((struct launched_process *)process_tree->present->pdata[i])->recorded;

        if (allowance_renew(recorded->proc, recorded->seen.arena, &recorded->throttle,
                            process_tree->session->request.session))
            continue;
        launch_channel_alert_threads(process_tree->answering.launch_channel);
        retire(process_tree, i);
        session_hurry(process_tree->session);
    }
}

static bool make_room(struct process_tree *process_tree, GError **error)
{
    if (session_make_room(process_tree->session, 1, NULL))
        return true;
    session_poll_processes(process_tree->session);
    retire_ended(process_tree, false);
    return session_make_room(process_tree->session, 1, error);
}

/* The sender may have ended long ago, and its PID be another's. A map that cannot be read proves nothing. */
static bool maps_arena(const struct proc *proc, const GArray *mappings, int arena)
{
    struct stat status;

    if (proc->pages < 0 || fstat(arena, &status) != 0)
        return true;
    for (guint i = 0; i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        if (mapping->device == status.st_dev && mapping->inode == status.st_ino)
            return true;
    }
    return false;
}

/* A launched process does not wait, so it may have run, or ended, by the time that it is heard of. */
static void date_back(const struct session *session, struct process_state *seen)
{
    uint64_t cycles = arena_read_start(seen->arena);

    if (cycles <= session->start.cycles || cycles >= seen->start.cycles)
        return;
    double part =
        (double)(cycles - session->start.cycles) / (double)(seen->start.cycles - session->start.cycles);
    seen->start.ns = session->start.ns + (uint64_t)(part * (double)(seen->start.ns - session->start.ns));
    seen->start.cycles = cycles;
}

static struct recorded_process *add_recorded(struct process_tree *process_tree,
                                             const struct received *received)
{
    g_autoptr(GError) error = NULL;

    int arena = make_room(process_tree, &error) ? arena_reopen(received->fd, &error) : -1;
    if (arena < 0) {
        turn_away(process_tree, error->message);
        return NULL;
    }
    struct proc *proc = proc_open(received->pid, &error);
    g_autoptr(GArray) mappings = proc ? proc_mappings(proc) : NULL;
    bool ended = proc ? !maps_arena(proc, mappings, arena)
                      : error->code == DBMBPF_ERROR_NOT_FOUND || error->code == DBMBPF_ERROR_USAGE;
    struct recorded_process *recorded =
        session_add_process(process_tree->session, received->pid, proc, arena);

    date_back(process_tree->session, &recorded->seen);
    memcpy(recorded->seen.name, received->message.name, sizeof(recorded->seen.name) - 1);
    recorded->thread_word_offset = received->message.thread_word_offset;
    if (ended)
        session_end_process(process_tree->session, recorded);
    else if (mappings)
        session_map_code(process_tree->session, recorded, mappings);
    return recorded;
}

/* The last that had this PID and is not yet retired, or NULL. */
static struct recorded_process *find_latest(const struct process_tree *process_tree, pid_t pid)
{
    struct recorded_process *latest = NULL;

    for (guint i = 0; i < process_tree->present->len; i++) {
        struct recorded_process *recorded =
            ((struct launched_process *)process_tree->present->pdata[i])->recorded;

        if (recorded->seen.pid == pid && (!latest || recorded->seen.id > latest->seen.id))
            latest = recorded;
    }
    return latest;
}

/* The one that is still running, or NULL. */
static struct recorded_process *find_target(const struct process_tree *process_tree, pid_t pid)
{
    struct recorded_process *recorded = find_latest(process_tree, pid);

    return recorded && !recorded->ended ? recorded : NULL;
}

/* An exec'ed program does not know its parent's arena, so it goes by the PIDs of its ancestors. */
static uint32_t find_ancestor(const struct process_tree *process_tree, pid_t pid)
{
    for (int depth = 0; pid > 1 && pid != getpid() && depth < MAX_DEPTH; depth++) {
        const struct recorded_process *recorded = find_target(process_tree, pid);

        if (recorded)
            return recorded->seen.id;
        pid = proc_parent(pid);
    }
    return 0;
}

static struct launched_process *admit_process(struct process_tree *process_tree,
                                              const struct received *received)
{
    const struct launch_message *message = &received->message;
    const struct launched_process *parent =
        message->parent ? g_hash_table_lookup(process_tree->processes, &message->parent) : NULL;

    if (g_hash_table_size(process_tree->processes) >= MAX_PROCESSES ||
        g_hash_table_contains(process_tree->processes, &message->identity)) {
        turn_away(process_tree, "too many processes in one recording");
        return NULL;
    }
    uint32_t parent_id = parent ? parent->id : find_ancestor(process_tree, received->pid);
    /* A second arena from one PID means that the first's program is over. */
    struct recorded_process *predecessor = find_target(process_tree, received->pid);
    if (predecessor)
        session_end_process(process_tree->session, predecessor);

    struct launched_process *launched = g_new(struct launched_process, 1);
    *launched = (struct launched_process){.identity = message->identity,
                                          .recorded = add_recorded(process_tree, received)};
    launched->memory = launched_open_memory(&process_tree->answering, launched->recorded);
    launched->files =
        launched->recorded ? g_ptr_array_ref(launched->recorded->seen.files) : g_ptr_array_new();
    for (guint i = 0; parent && i < MIN(message->index, parent->files->len); i++)
        g_ptr_array_add(launched->files, parent->files->pdata[i]);
    g_hash_table_insert(process_tree->processes, &launched->identity, launched);
    if (launched->recorded) {
        launched->id = launched->recorded->seen.id;
        launched->recorded->seen.parent = parent_id;
        g_ptr_array_add(process_tree->present, launched);
    }
    return launched;
}

static struct launched_process *admit_module(struct process_tree *process_tree,
                                             const struct received *received)
{
    struct launched_process *launched =
        g_hash_table_lookup(process_tree->processes, &received->message.identity);
    struct loss_counts *loss_counts = process_tree->session->loss_counts;
    uint32_t index = received->message.index;
    const struct module_file *file = NULL;
    g_autoptr(GError) error = NULL;
    struct stat status;

    if (!launched || index >= ARENA_MAX_MODULES)
        return NULL;
    /* A library that is loaded again has its old entry, at a new address. */
    if (index < launched->files->len && launched->files->pdata[index])
        return launched;
    if (!descriptor_stat(received->fd, &status) || !S_ISREG(status.st_mode))
        fail(&error, DBMBPF_ERROR_SYSTEM, "the process could not open its file");
    else
        file = module_files_add(process_tree->session->module_files, received->fd,
                                launched->recorded ? launched->recorded->proc : NULL, &error);
    if (file && launched->recorded &&
        !module_file_check_build(file, arena_read_module(launched->recorded->seen.arena, index).identity,
                                 &error))
        file = NULL;
    if (error)
        refuse(process_tree, LOSS_UNREADABLE_MODULE, error->message, error->message);
    loss_counts_add(loss_counts, LOSS_UNREADABLE_MODULE, "the process did not send its file",
                    index - MIN(index, launched->files->len));
    /* The store may be reading the array of a retired process. */
    if (!launched->recorded) {
        g_autoptr(GPtrArray) shared = launched->files;

        launched->files = g_ptr_array_copy(shared, NULL, NULL);
    }
    g_ptr_array_set_size(launched->files, (int)MAX(index + 1, launched->files->len));
    launched->files->pdata[index] = (void *)file;
    if (file && file->has_markers && process_tree->has_uprobes &&
        !probes_attach(ebpf_probes(process_tree->session->ebpf), file, &error))
        loss_counts_add(loss_counts, LOSS_UNTRACED, error->message, 1);
    return launched;
}

void process_tree_switch_off(struct process_tree *process_tree)
{
    if (process_tree->answering.switching != SWITCH_ON)
        return;
    launch_channel_withdraw(process_tree->answering.launch_channel);
    process_tree->answering.switching = SWITCH_OFF;
    for (guint i = 0; i < process_tree->present->len; i++) {
        for (int attempt = 0; attempt < ATTEMPTS &&
                              !launched_answer(&process_tree->answering, process_tree->present->pdata[i]);)
            attempt++;
    }
    process_tree->answering.switching = SWITCH_NOTHING;
}

static bool descends_from_collector(pid_t pid)
{
    for (int depth = 0; pid > 1 && pid != getpid() && depth < MAX_DEPTH; depth++)
        pid = proc_parent(pid);
    return pid == getpid();
}

/* Every user can find the socket, and must not get to put counts into another's recording. */
static bool is_from_process_tree(struct process_tree *process_tree, const struct received *received)
{
    const struct invoker *invoker = process_tree->session->invoker;

    return (process_tree->silent_processes &&
            silent_processes_note_message(process_tree->silent_processes, received->pid)) ||
           received->uid == geteuid() || (invoker->through_sudo && received->uid == invoker->uid) ||
           g_hash_table_contains(process_tree->processes, &received->message.identity) ||
           g_hash_table_contains(process_tree->processes, &received->message.parent) ||
           descends_from_collector(received->pid);
}

static void read_message(struct process_tree *process_tree, const struct received *received)
{
    const struct launch_message *message = &received->message;
    g_autofree char *name = g_strndup(message->name, sizeof(message->name));
    struct launched_process *launched = NULL;

    if (!is_from_process_tree(process_tree, received))
        turn_away(process_tree,
                  "a message came from another user's process that is not known to descend from the command");
    else if (message->version != LAYOUT_VERSION)
        turn_away(process_tree, "it was built with another version of dbmbpf-cc; rebuild it with this one");
    else if (message->event == LAUNCH_PROCESS)
        launched = admit_process(process_tree, received);
    else if (message->event == LAUNCH_ALLOWANCE)
        process_tree->is_asked_for_memory = true;
    else if (message->event == LAUNCH_MODULE)
        launched = admit_module(process_tree, received);
    else if (message->event == LAUNCH_NO_PAGE)
        turn_away(process_tree,
                  "it started while the collector was stopped, or without a free descriptor or page");
    else
        refuse(process_tree, loss_name_of_failure(message->failure), name,
               control_failure_text(message->failure));
    if (launched)
        launched_answer(&process_tree->answering, launched);
    if (launched && message->event == LAUNCH_MODULE && process_tree->session->request.transfers)
        cti_patches_note_answer(process_tree->session->cti_patches, process_tree->answering.answered_at);
}

static void take_mappings(struct process_tree *process_tree)
{
    bool overflowed = false;
    g_autoptr(GArray) mappings = mapping_feed_take(process_tree->session->mapping_feed, &overflowed);

    for (guint i = 0; i < mappings->len; i++) {
        const struct new_mapping *news = &g_array_index(mappings, struct new_mapping, i);
        struct recorded_process *recorded = find_latest(process_tree, news->pid);
        g_auto(Descriptor) file = recorded ? new_mapping_open(news) : -1;

        if (recorded)
            session_add_code(process_tree->session, recorded, &news->mapping, file);
        if (process_tree->silent_processes && (!recorded || !recorded->proc || proc_is_gone(recorded->proc)))
            silent_processes_note_mapping(process_tree->silent_processes, news);
    }
    for (guint i = 0; overflowed && i < process_tree->present->len; i++) {
        struct recorded_process *recorded =
            ((struct launched_process *)process_tree->present->pdata[i])->recorded;
        g_autoptr(GArray) all = recorded->proc ? proc_mappings(recorded->proc) : NULL;

        if (all)
            session_map_code(process_tree->session, recorded, all);
    }
}

void process_tree_refuse_filtered(struct process_tree *process_tree, unsigned count)
{
    process_tree->filtered += count;
    for (unsigned i = 0; i < count; i++)
        refuse(process_tree, LOSS_REFUSED, "runs under a seccomp filter",
               "it runs under a seccomp filter, which might kill it for being counted; attach to it with -p, "
               "which can check the filter");
}

bool process_tree_update(struct process_tree *process_tree, bool polled)
{
    uint64_t now = machine_cycles();
    struct received received;
    int messages = 0;

    if (process_tree->silent_processes)
        silent_processes_listen(process_tree->silent_processes);
    if (process_tree->session->mapping_feed)
        take_mappings(process_tree);
    for (; messages < MESSAGES_AT_ONCE && inbox_take(process_tree->inbox, &received); messages++) {
        read_message(process_tree, &received);
        descriptor_close(&received.fd);
    }
    retire_ended(process_tree, messages < MESSAGES_AT_ONCE);
    if (polled || process_tree->is_asked_for_memory)
        renew_allowances(process_tree);
    if (process_tree->silent_processes && messages < MESSAGES_AT_ONCE)
        silent_processes_settle(process_tree->silent_processes);
    for (guint i = 0; (polled || process_tree->session->request.answers) && i < process_tree->present->len;
         i++) {
        struct launched_process *launched = process_tree->present->pdata[i];

        if (arena_read_changes(launched->recorded->seen.arena) != launched->changes)
            launched_answer(&process_tree->answering, launched);
    }
    if (messages < MESSAGES_AT_ONCE)
        process_tree->answering.answered_at = now;
    return messages < MESSAGES_AT_ONCE;
}

unsigned process_tree_count_annotated(const struct process_tree *process_tree)
{
    unsigned count =
        process_tree->silent_processes ? silent_processes_count_starting(process_tree->silent_processes) : 0;

    for (guint i = 0; i < process_tree->present->len; i++) {
        const struct recorded_process *recorded =
            ((struct launched_process *)process_tree->present->pdata[i])->recorded;

        count += !recorded->ended && (!recorded->proc || !proc_is_gone(recorded->proc));
    }
    return count;
}

unsigned process_tree_count_descendants(struct process_tree *process_tree)
{
    if (process_tree->silent_processes)
        return silent_processes_count_descendants(process_tree->silent_processes);
    return descendants_count(launch_channel_prefix(process_tree->answering.launch_channel),
                             &process_tree->known_descendant);
}

bool process_tree_has_descendants(struct process_tree *process_tree)
{
    return process_tree_count_annotated(process_tree) ||
           (process_tree->known_descendant &&
            descendants_include(launch_channel_prefix(process_tree->answering.launch_channel),
                                process_tree->known_descendant)) ||
           process_tree_count_descendants(process_tree);
}

bool process_tree_close(struct process_tree *process_tree, GError **error)
{
    unsigned silent =
        process_tree->silent_processes ? silent_processes_count(process_tree->silent_processes) : 0;

    for (unsigned i = process_tree->filtered; i < silent; i++)
        refuse(process_tree, LOSS_REFUSED,
               "lacks " LAUNCH_VARIABLE ", cannot reach the files that it names, or has no C library",
               "its programs did not get in touch; let them inherit " LAUNCH_VARIABLE
               " and reach the files that it names, or attach with -p; one that was linked with -nostdlib, "
               "or with -static -nostartfiles, cannot be counted");
    for (guint i = 0; i < process_tree->present->len; i++)
        loss_counts_uncounted(process_tree, process_tree->present->pdata[i]);
    if (process_tree->session->processes_ever > 0 &&
        module_files_all(process_tree->session->module_files)->len > 0)
        return module_files_allow(module_files_all(process_tree->session->module_files),
                                  &process_tree->session->request, error);
    if (process_tree->first_refusal)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "cannot record the command: %s",
                    process_tree->first_refusal);
    return fail(
        error, DBMBPF_ERROR_NO_NOTES,
        "nothing was recorded: the command ran no program with dbmbpf notes; rebuild it with dbmbpf-cc "
        "or dbmbpf-c++, and let it inherit " LAUNCH_VARIABLE);
}
