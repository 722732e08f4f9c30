#include "collect/launch/silent_processes.h"

#include "collect/kernel/process_watch.h"

/* A process that mapped its file less than this long ago may just not have reached its constructor. */
#define TIME_TO_START NS_PER_SECOND

struct silent_processes {
    struct session *session;
    struct process_watch *process_watch;
    GHashTable *mapped_at; /* from a PID to when it mapped an annotated file, if it has sent nothing since */
    GArray *exited;        /* the PIDs whose messages may still be in the inbox */
    unsigned count;        /* of silent processes that have exited */
};

struct silent_processes *silent_processes_new(struct session *session, GError **error)
{
    struct proc *self = proc_open(getpid(), error);
    struct process_watch *process_watch = self ? process_watch_new(session->ebpf, self, error) : NULL;

    g_clear_pointer(&self, proc_unref);
    if (!process_watch)
        return NULL;
    /* A shell that started the collector by exec may have left it children. They are not the command's. */
    g_autoptr(GArray) earlier = process_watch_pids(process_watch);
    for (guint i = 0; i < earlier->len; i++)
        process_watch_forget(process_watch, g_array_index(earlier, pid_t, i));

    struct silent_processes *silent = g_new(struct silent_processes, 1);
    *silent = (struct silent_processes){
        .session = session,
        .process_watch = process_watch,
        .mapped_at = g_hash_table_new(NULL, NULL),
        .exited = g_array_new(FALSE, FALSE, sizeof(pid_t)),
    };
    return silent;
}

void silent_processes_free(struct silent_processes *silent)
{
    process_watch_free(silent->process_watch);
    g_hash_table_unref(silent->mapped_at);
    g_array_unref(silent->exited);
    g_free(silent);
}

void silent_processes_take_exits(struct silent_processes *silent)
{
    bool overflowed = false;
    g_autoptr(GArray) mapped = process_watch_take_events(silent->process_watch, &overflowed);

    for (guint i = 0; i < mapped->len; i++) {
        const struct process_event *item = &g_array_index(mapped, struct process_event, i);

        if (item->kind == PROCESS_EXITED)
            g_array_append_val(silent->exited, item->pid);
    }
    if (overflowed)
        process_watch_relist(silent->process_watch, NULL);
}

void silent_processes_note_mapping(struct silent_processes *silent, const struct new_mapping *mapped)
{
    process_watch_update(silent->process_watch);
    const struct watched_process *watched = process_watch_find(silent->process_watch, mapped->pid);

    if (!watched || mapped->time_ns < watched->accounted_ns)
        return;
    g_auto(Descriptor) file = new_mapping_open(mapped);
    if (code_files_is_annotated(silent->session->code_files, file))
        g_hash_table_insert(silent->mapped_at, GINT_TO_POINTER(mapped->pid),
                            GSIZE_TO_POINTER(mapped->time_ns));
}

bool silent_processes_note_message(struct silent_processes *silent, pid_t pid)
{
    process_watch_update(silent->process_watch);
    struct watched_process *watched = process_watch_find(silent->process_watch, pid);

    if (watched)
        watched->accounted_ns = now_ns();
    g_hash_table_remove(silent->mapped_at, GINT_TO_POINTER(pid));
    return watched != NULL;
}

void silent_processes_count_exited(struct silent_processes *silent)
{
    for (guint i = 0; i < silent->exited->len; i++) {
        pid_t pid = g_array_index(silent->exited, pid_t, i);
        const struct watched_process *watched = process_watch_find(silent->process_watch, pid);

        if (watched && !watched->has_exited)
            continue;
        silent->count += g_hash_table_remove(silent->mapped_at, GINT_TO_POINTER(pid));
        process_watch_forget(silent->process_watch, pid);
    }
    g_array_set_size(silent->exited, 0);
}

unsigned silent_processes_count(struct silent_processes *silent)
{
    return silent->count + g_hash_table_size(silent->mapped_at) - silent_processes_count_starting(silent);
}

unsigned silent_processes_count_descendants(const struct silent_processes *silent)
{
    return process_watch_count(silent->process_watch);
}

unsigned silent_processes_count_starting(const struct silent_processes *silent)
{
    g_autoptr(GList) times = g_hash_table_get_values(silent->mapped_at);
    unsigned count = 0;

    for (const GList *time = times; time; time = time->next)
        count += now_ns() - GPOINTER_TO_SIZE(time->data) < TIME_TO_START;
    return count;
}
