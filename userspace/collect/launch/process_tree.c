#include "collect/launch/process_tree.h"

#include "collect/control/control_failure.h"
#include "collect/launch/descendant_scan.h"
#include "collect/launch/launched_table.h"
#include "collect/launch/silent_processes.h"
#include "collect/session/answer.h"
#include "collect/session/process_code.h"

/* After this many, the main loop gets to do its other work. */
#define MESSAGES_AT_ONCE 64

struct process_tree {
    struct session *session;
    const char *prefix; /* the value of LAUNCH_VARIABLE */
    struct inbox *inbox;
    struct launched_table table;
    struct silent_processes *silent; /* NULL without privileges */
    struct exec_tracer *exec_tracer; /* not owned; NULL unless the processes are translated */
    bool is_asked_for_memory;        /* a process waits for an allowance */
    unsigned filtered;               /* how many processes a seccomp filter kept from sending messages */
    pid_t known_descendant;          /* while it lives, /proc need not be searched for others */
};

struct process_tree *process_tree_new(struct session *session, struct gate_page *page,
                                      const struct launch_sockets *sockets, struct exec_tracer *exec_tracer)
{
    struct process_tree *tree = g_new(struct process_tree, 1);

    *tree = (struct process_tree){
        .session = session,
        .exec_tracer = exec_tracer,
        .prefix = launch_sockets_prefix(sockets),
        .inbox = inbox_new(session, launch_sockets_listeners(sockets)),
        .silent = session->ebpf ? silent_processes_new(session, NULL) : NULL,
    };
    launched_table_init(&tree->table, session, page);
    return tree;
}

void process_tree_free(struct process_tree *tree)
{
    inbox_free(tree->inbox);
    g_clear_pointer(&tree->silent, silent_processes_free);
    launched_table_clear(&tree->table);
    g_free(tree);
}

void process_tree_remove_patches(struct process_tree *tree)
{
    if (tree->table.context.cti_goal != CTI_TURN_ON)
        return;
    gate_page_withdraw(tree->table.context.page);
    tree->table.context.cti_goal = CTI_TURN_OFF;
    for (guint i = 0; i < tree->table.active->len; i++) {
        for (int attempt = 0; attempt < ANSWER_ATTEMPTS; attempt++) {
            if (launched_answer(&tree->table.context, tree->table.active->pdata[i]))
                break;
        }
    }
    tree->table.context.cti_goal = CTI_LEAVE_ALONE;
}

static bool descends_from_collector(pid_t pid)
{
    for (int depth = 0; pid > 1 && pid != getpid() && depth < LAUNCH_MAX_ANCESTORS; depth++)
        pid = proc_parent(pid);
    return pid == getpid();
}

/* Every user can reach the socket, but must not get to put counts into another user's recording. */
static bool is_from_process_tree(struct process_tree *tree, const struct received_message *received)
{
    const struct sudo_user *sudo_user = tree->session->sudo_user;

    return (tree->silent && silent_processes_note_message(tree->silent, received->pid)) ||
           received->uid == geteuid() || (sudo_user->through_sudo && received->uid == sudo_user->uid) ||
           g_hash_table_contains(tree->table.by_identity, &received->message.identity) ||
           g_hash_table_contains(tree->table.by_identity, &received->message.parent) ||
           descends_from_collector(received->pid);
}

/* False unless it is one that only a dispatcher sends. */
static bool read_dispatcher_message(struct process_tree *tree, struct received_message *received)
{
    const struct launch_message *message = &received->message;
    pid_t tid = (pid_t)message->index;

    if (message->event == LAUNCH_PROCESS && !message->parent)
        exec_tracer_note_start(tree->exec_tracer);
    if (message->event == LAUNCH_EXEC)
        exec_tracer_await(tree->exec_tracer, received->pid, tid, received->fd,
                          g_steal_fd(&received->connection));
    if (message->event == LAUNCH_EXEC_FAILED)
        exec_tracer_cancel(tree->exec_tracer, received->pid, tid, g_steal_fd(&received->connection));
    if (message->event == LAUNCH_ANNOTATED_FILE && tree->session->options->regions)
        module_files_add(tree->session->module_files, received->fd, NULL, NULL);
    return message->event >= LAUNCH_ANNOTATED_FILE;
}

static void read_message(struct process_tree *tree, struct received_message *received)
{
    const struct launch_message *message = &received->message;
    g_autofree char *name = g_strndup(message->name, sizeof(message->name));
    struct launched_process *launched = NULL;

    if (!is_from_process_tree(tree, received))
        launched_table_refuse_unreadable(
            &tree->table,
            "a message came from another user's process that is not known to descend from the command");
    else if (message->version != LAYOUT_VERSION)
        launched_table_refuse_unreadable(
            &tree->table, "it was built with another version of dbmbpf-cc; rebuild it with this one");
    else if (tree->exec_tracer && read_dispatcher_message(tree, received))
        return;
    else if (message->event == LAUNCH_PROCESS)
        launched = launched_table_add_process(&tree->table, received);
    else if (message->event == LAUNCH_ALLOWANCE)
        tree->is_asked_for_memory = true;
    else if (message->event == LAUNCH_MODULE)
        launched = launched_table_add_module(&tree->table, received);
    else if (message->event == LAUNCH_NO_PAGE)
        launched_table_refuse_unreadable(
            &tree->table, "it started while the collector was stopped, or without a free descriptor or page");
    else
        launched_table_refuse(&tree->table, loss_name_of_failure(message->failure), name,
                              control_failure_text(message->failure));
    if (launched)
        launched_answer(&tree->table.context, launched);
    if (launched && message->event == LAUNCH_MODULE && tree->session->request.transfers)
        cti_patches_note_answer(tree->session->cti_patches, tree->table.context.answered_at);
}

/* After an overflow some mappings are missing, so those of every process are read from /proc. */
static void take_mappings(struct process_tree *tree)
{
    bool overflowed = false;
    g_autoptr(GArray) mappings = mapping_feed_take(tree->session->mapping_feed, &overflowed);

    for (guint i = 0; i < mappings->len; i++) {
        const struct new_mapping *mapped = &g_array_index(mappings, struct new_mapping, i);
        struct recorded_process *recorded = launched_table_find(&tree->table, mapped->pid);
        g_auto(Descriptor) file = recorded ? new_mapping_open(mapped) : -1;

        if (recorded)
            process_code_add(tree->session, recorded, &mapped->mapping, file);
        if (tree->silent && (!recorded || !recorded->proc || proc_is_gone(recorded->proc)))
            silent_processes_note_mapping(tree->silent, mapped);
    }
    for (guint i = 0; overflowed && i < tree->table.active->len; i++) {
        struct recorded_process *recorded = launched_table_recorded(&tree->table, i);
        g_autoptr(GArray) all = recorded->proc ? proc_mappings(recorded->proc) : NULL;

        if (all)
            process_code_add_all(tree->session, recorded, all);
    }
}

void process_tree_refuse_filtered(struct process_tree *tree, unsigned count)
{
    tree->filtered += count;
    for (unsigned i = 0; i < count; i++)
        launched_table_refuse(
            &tree->table, LOSS_REFUSED, "runs under a seccomp filter",
            "it runs under a seccomp filter, which might kill it for being counted; attach to it with -p, "
            "which can check the filter");
}

bool process_tree_update(struct process_tree *tree, bool polled)
{
    uint64_t now = processor_cycles();
    struct received_message received;
    int messages = 0;

    if (tree->silent)
        silent_processes_take_exits(tree->silent);
    if (tree->session->mapping_feed)
        take_mappings(tree);
    for (; messages < MESSAGES_AT_ONCE && inbox_take(tree->inbox, &received); messages++) {
        read_message(tree, &received);
        descriptor_close(&received.fd);
        descriptor_close(&received.connection);
    }
    launched_table_retire_ended(&tree->table, messages < MESSAGES_AT_ONCE);
    if (polled || tree->is_asked_for_memory) {
        tree->is_asked_for_memory = false;
        launched_table_renew_allowances(&tree->table);
    }
    if (tree->silent && messages < MESSAGES_AT_ONCE)
        silent_processes_count_exited(tree->silent);
    for (guint i = 0; (polled || tree->session->request.answers) && i < tree->table.active->len; i++) {
        struct launched_process *launched = tree->table.active->pdata[i];

        if (answer_is_due(launched->recorded))
            launched_answer(&tree->table.context, launched);
    }
    if (messages < MESSAGES_AT_ONCE)
        tree->table.context.answered_at = now;
    return messages < MESSAGES_AT_ONCE;
}

unsigned process_tree_count_annotated(const struct process_tree *tree)
{
    unsigned count = tree->silent ? silent_processes_count_starting(tree->silent) : 0;

    count += tree->exec_tracer && exec_tracer_is_waiting(tree->exec_tracer);
    for (guint i = 0; i < tree->table.active->len; i++) {
        const struct recorded_process *recorded = launched_table_recorded(&tree->table, i);

        count += !recorded->ended && (!recorded->proc || !proc_is_gone(recorded->proc));
    }
    return count;
}

unsigned process_tree_count_descendants(struct process_tree *tree)
{
    if (tree->silent)
        return silent_processes_count_descendants(tree->silent);
    return descendant_scan_count(tree->prefix, &tree->known_descendant);
}

bool process_tree_has_descendants(struct process_tree *tree)
{
    return process_tree_count_annotated(tree) ||
           (tree->known_descendant && descendant_scan_includes(tree->prefix, tree->known_descendant)) ||
           process_tree_count_descendants(tree);
}

bool process_tree_close(struct process_tree *tree, GError **error)
{
    unsigned silent = tree->silent ? silent_processes_count(tree->silent) : 0;

    /* Processes under a seccomp filter were silent too, but have been counted already. */
    for (unsigned i = tree->filtered; i < silent; i++)
        launched_table_refuse(
            &tree->table, LOSS_REFUSED,
            "lacks " LAUNCH_VARIABLE ", cannot reach the files that it names, or has no C library",
            "its programs did not get in touch; let them inherit " LAUNCH_VARIABLE
            " and reach the files that it names, or attach with -p; one that was linked with -nostdlib, "
            "or with -static -nostartfiles, cannot be counted");
    for (guint i = 0; i < tree->table.active->len; i++)
        launched_table_report_uncounted(&tree->table, tree->table.active->pdata[i]);
    for (unsigned i = tree->filtered; tree->exec_tracer && i < exec_tracer_count_starting(tree->exec_tracer);
         i++)
        launched_table_refuse(
            &tree->table, LOSS_REFUSED, "its address space is limited, or it could not reach the collector",
            "its address space is limited, as by ulimit -v, or it could not reach the collector");
    if (tree->session->processes_ever > 0 && tree->exec_tracer)
        return true;
    if (tree->session->processes_ever > 0 && module_files_all(tree->session->module_files)->len > 0)
        return module_files_allow(module_files_all(tree->session->module_files), &tree->session->request,
                                  error);
    if (tree->table.first_refusal)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "cannot record the command: %s",
                    tree->table.first_refusal);
    if (tree->exec_tracer)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "cannot record the command: %s",
                    exec_tracer_first_refusal(tree->exec_tracer));
    return fail(
        error, DBMBPF_ERROR_NO_NOTES,
        "nothing was recorded: the command ran no program with dbmbpf notes; rebuild it with dbmbpf-cc "
        "or dbmbpf-c++, and let it inherit " LAUNCH_VARIABLE);
}
