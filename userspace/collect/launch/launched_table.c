#include "collect/launch/launched_table.h"

#include "collect/arena/arena_file.h"
#include "collect/kernel/capability.h"
#include "collect/kernel/probes.h"
#include "collect/session/answer.h"
#include "collect/session/open_files.h"
#include "collect/session/process_code.h"
#include "collect/session/recorded_process.h"

#include <sys/stat.h>

#define MAX_PROCESSES (1 << 20)

static void launched_free(void *launched)
{
    g_ptr_array_unref(((struct launched_process *)launched)->files);
    descriptor_close(&((struct launched_process *)launched)->memory);
    g_free(launched);
}

void launched_table_init(struct launched_table *table, struct session *session, struct gate_page *page)
{
    *table = (struct launched_table){
        .context = {.session = session,
                    .page = page,
                    .cti_goal = session->request.transfers ? CTI_TURN_ON : CTI_LEAVE_ALONE,
                    .answered_at = processor_cycles()},
        .has_uprobes = session->ebpf && capability_require(CAPABILITY_UPROBES, NULL),
        .by_identity = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, launched_free),
        .active = g_ptr_array_new(),
    };
}

void launched_table_clear(struct launched_table *table)
{
    g_ptr_array_unref(table->active);
    g_hash_table_unref(table->by_identity);
    g_free(table->first_refusal);
}

void launched_table_refuse(struct launched_table *table, const char *loss, const char *detail,
                           const char *reason)
{
    g_debug("a process or a module is refused: %s", reason);
    loss_counts_add(table->context.session->loss_counts, loss, detail, 1);
    if (!table->first_refusal)
        table->first_refusal = g_strdup(reason);
}

void launched_table_refuse_unreadable(struct launched_table *table, const char *reason)
{
    launched_table_refuse(table, LOSS_UNREADABLE_PROCESS, reason, reason);
}

void launched_table_report_uncounted(struct launched_table *table, const struct launched_process *launched)
{
    struct session *session = table->context.session;
    g_autoptr(GError) error = NULL;

    loss_counts_add(session->loss_counts, LOSS_UNREADABLE_MODULE, "the process did not send its file",
                    launched_count_unsent_modules(launched));
    if (!session->request.traces && !module_files_allow(launched->files, &session->request, &error))
        loss_counts_add(session->loss_counts, LOSS_REFUSED, error->message, 1);
}

static void retire(struct launched_table *table, guint index)
{
    struct launched_process *launched = g_ptr_array_steal_index_fast(table->active, index);

    launched_table_report_uncounted(table, launched);
    descriptor_close(&launched->memory);
    recorded_process_retire(table->context.session, g_steal_pointer(&launched->recorded));
}

void launched_table_retire_ended(struct launched_table *table, bool has_all_messages)
{
    for (guint i = table->active->len; i-- > 0;) {
        struct launched_process *launched = table->active->pdata[i];

        if (!launched->recorded->ended || (!has_all_messages && launched_count_unsent_modules(launched)))
            continue;
        retire(table, i);
    }
}

void launched_table_renew_allowances(struct launched_table *table)
{
    for (guint i = table->active->len; i-- > 0;) {
        if (answer_allowance(table->context.session, launched_table_recorded(table, i)))
            continue;
        /* A new epoch sends its threads to the runtime, where they find that they are to stop. */
        gate_page_advance_epoch(table->context.page);
        retire(table, i);
    }
}

/* If descriptors are short, processes that have ended unnoticed may free some. */
static bool make_room(struct launched_table *table, GError **error)
{
    if (open_files_make_room(table->context.session, 1, NULL))
        return true;
    recorded_process_poll_all(table->context.session);
    launched_table_retire_ended(table, false);
    return open_files_make_room(table->context.session, 1, error);
}

/* Tells whether `proc` is still the sender, whose PID may be another's by now. If in doubt, it says yes. */
static bool maps_arena(const struct proc *proc, const GArray *mappings, int arena)
{
    struct stat status;
    struct arena_header header;

    /* A translated process that has escaped has unmapped its arena. */
    if (proc->pages < 0 || fstat(arena, &status) != 0 ||
        (mappings->len && arena_read_header(arena, &header, NULL) && header.escape_reason))
        return true;
    for (guint i = 0; i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        if (mapping->device == status.st_dev && mapping->inode == status.st_ino)
            return true;
    }
    return false;
}

/*
 * The process may have run, or ended, before its message was read. So its start is taken from its arena, and
 * the time stamp there is turned into nanoseconds by interpolation.
 */
static void date_back(const struct session *session, struct process_state *state)
{
    uint64_t cycles = arena_read_start(state->arena);

    if (cycles <= session->start.cycles || cycles >= state->start.cycles)
        return;
    double part =
        (double)(cycles - session->start.cycles) / (double)(state->start.cycles - session->start.cycles);
    state->start.ns = session->start.ns + (uint64_t)(part * (double)(state->start.ns - session->start.ns));
    state->start.cycles = cycles;
}

static struct recorded_process *add_recorded(struct launched_table *table,
                                             const struct received_message *received)
{
    g_autoptr(GError) error = NULL;

    int arena = make_room(table, &error) ? arena_reopen(received->fd, &error) : -1;
    if (arena < 0) {
        launched_table_refuse_unreadable(table, error->message);
        return NULL;
    }
    struct proc *proc = proc_open(received->pid, &error);
    g_autoptr(GArray) mappings = proc ? proc_mappings(proc) : NULL;
    bool ended = proc ? !maps_arena(proc, mappings, arena)
                      : error->code == DBMBPF_ERROR_NOT_FOUND || error->code == DBMBPF_ERROR_USAGE;
    struct recorded_process *recorded =
        recorded_process_new(table->context.session, received->pid, proc, arena);

    date_back(table->context.session, &recorded->state);
    memcpy(recorded->state.name, received->message.name, sizeof(recorded->state.name) - 1);
    recorded->thread_word_offset = received->message.thread_word_offset;
    g_debug("process %d (%s) is armed, and has sent its arena", received->pid, recorded->state.name);
    if (ended)
        recorded_process_end(table->context.session, recorded);
    else if (mappings)
        process_code_add_all(table->context.session, recorded, mappings);
    return recorded;
}

struct recorded_process *launched_table_find(const struct launched_table *table, pid_t pid)
{
    struct recorded_process *latest = NULL;

    for (guint i = 0; i < table->active->len; i++) {
        struct recorded_process *recorded = launched_table_recorded(table, i);

        if (recorded->state.pid == pid && (!latest || recorded->state.id > latest->state.id))
            latest = recorded;
    }
    return latest;
}

/* The process with this PID that has not ended, or NULL. */
static struct recorded_process *find_running(const struct launched_table *table, pid_t pid)
{
    struct recorded_process *recorded = launched_table_find(table, pid);

    return recorded && !recorded->ended ? recorded : NULL;
}

/*
 * The number of the nearest recorded ancestor, or 0. A forked child names its parent's arena, but a new
 * program cannot. The search starts at its own PID, which finds the program that it has replaced.
 */
static uint32_t find_ancestor(const struct launched_table *table, pid_t pid)
{
    for (int depth = 0; pid > 1 && pid != getpid() && depth < LAUNCH_MAX_ANCESTORS; depth++) {
        const struct recorded_process *recorded = find_running(table, pid);

        if (recorded)
            return recorded->state.id;
        pid = proc_parent(pid);
    }
    return 0;
}

struct launched_process *launched_table_add_process(struct launched_table *table,
                                                    const struct received_message *received)
{
    const struct launch_message *message = &received->message;
    const struct launched_process *parent =
        message->parent ? g_hash_table_lookup(table->by_identity, &message->parent) : NULL;

    if (g_hash_table_size(table->by_identity) >= MAX_PROCESSES ||
        g_hash_table_contains(table->by_identity, &message->identity)) {
        launched_table_refuse_unreadable(table, "too many processes in one recording");
        return NULL;
    }
    uint32_t parent_id = parent ? parent->id : find_ancestor(table, received->pid);
    /* A second arena from one PID means that the earlier program is over. */
    struct recorded_process *predecessor = find_running(table, received->pid);
    if (predecessor)
        recorded_process_end(table->context.session, predecessor);

    struct launched_process *launched = g_new(struct launched_process, 1);
    *launched =
        (struct launched_process){.identity = message->identity, .recorded = add_recorded(table, received)};
    if (launched->recorded)
        launched->recorded->state.is_translated = table->context.session->translator != NULL;
    launched->memory = launched_open_memory(&table->context, launched->recorded);
    launched->files =
        launched->recorded ? g_ptr_array_ref(launched->recorded->state.files) : g_ptr_array_new();
    for (guint i = 0; parent && i < MIN(message->index, parent->files->len); i++)
        g_ptr_array_add(launched->files, parent->files->pdata[i]);
    g_hash_table_insert(table->by_identity, &launched->identity, launched);
    if (launched->recorded) {
        launched->id = launched->recorded->state.id;
        launched->recorded->state.parent = parent_id;
        g_ptr_array_add(table->active, launched);
    }
    return launched;
}

struct launched_process *launched_table_add_module(struct launched_table *table,
                                                   const struct received_message *received)
{
    struct launched_process *launched = g_hash_table_lookup(table->by_identity, &received->message.identity);
    struct loss_counts *loss_counts = table->context.session->loss_counts;
    uint32_t index = received->message.index;
    const struct module_file *file = NULL;
    g_autoptr(GError) error = NULL;
    struct stat status;

    if (!launched || index >= ARENA_MAX_MODULES)
        return NULL;
    /* A library that is loaded again keeps its entry, though at a new address. */
    if (index < launched->files->len && launched->files->pdata[index])
        return launched;
    if (!descriptor_stat(received->fd, &status) || !S_ISREG(status.st_mode))
        fail(&error, DBMBPF_ERROR_SYSTEM, "the process could not open its file");
    else
        file = module_files_add(table->context.session->module_files, received->fd,
                                launched->recorded ? launched->recorded->proc : NULL, &error);
    if (file && launched->recorded &&
        !module_file_check_build(file, arena_read_module(launched->recorded->state.arena, index).identity,
                                 &error))
        file = NULL;
    if (error)
        launched_table_refuse(table, LOSS_UNREADABLE_MODULE, error->message, error->message);
    loss_counts_add(loss_counts, LOSS_UNREADABLE_MODULE, "the process did not send its file",
                    index - MIN(index, launched->files->len));
    /* The store may be reading the array of a retired process, so the change is made in a copy. */
    if (!launched->recorded) {
        g_autoptr(GPtrArray) shared = launched->files;

        launched->files = g_ptr_array_copy(shared, NULL, NULL);
    }
    g_ptr_array_set_size(launched->files, (int)MAX(index + 1, launched->files->len));
    launched->files->pdata[index] = (void *)file;
    if (file && file->has_markers && table->has_uprobes &&
        !probes_attach(ebpf_probes(table->context.session->ebpf), file, &error))
        loss_counts_add(loss_counts, LOSS_UNTRACED, error->message, 1);
    return launched;
}
