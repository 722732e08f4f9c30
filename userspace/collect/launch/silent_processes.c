#include "collect/launch/silent_processes.h"

#include "collect/kernel/process_watch.h"

/* One that mapped its file less than this before the end may just not have got to its constructor. */
#define TIME_TO_START NS_PER_SECOND

struct silent_processes {
    struct session *session;
    struct process_watch *process_watch;
    GHashTable *silent; /* from a PID to when it mapped an annotated file, if it has not spoken since */
    GArray *exited;     /* those that are to be settled */
    unsigned count;
};

struct silent_processes *silent_processes_new(struct session *session, GError **error)
{
    struct proc *self = proc_open(getpid(), error);
    struct process_watch *process_watch = self ? watch_new(session->ebpf, self, error) : NULL;

    g_clear_pointer(&self, proc_unref);
    if (!process_watch)
        return NULL;
    /* A shell that has become the collector may have left it children. */
    g_autoptr(GArray) earlier = watch_list(process_watch);
    for (guint i = 0; i < earlier->len; i++)
        watch_forget(process_watch, g_array_index(earlier, pid_t, i));

    struct silent_processes *silent_processes = g_new(struct silent_processes, 1);
    *silent_processes = (struct silent_processes){
        .session = session,
        .process_watch = process_watch,
        .silent = g_hash_table_new(NULL, NULL),
        .exited = g_array_new(FALSE, FALSE, sizeof(pid_t)),
    };
    return silent_processes;
}

void silent_processes_free(struct silent_processes *silent_processes)
{
    watch_free(silent_processes->process_watch);
    g_hash_table_unref(silent_processes->silent);
    g_array_unref(silent_processes->exited);
    g_free(silent_processes);
}

void silent_processes_listen(struct silent_processes *silent_processes)
{
    bool overflowed = false;
    g_autoptr(GArray) news = watch_take_news(silent_processes->process_watch, &overflowed);

    for (guint i = 0; i < news->len; i++) {
        const struct watch_news *item = &g_array_index(news, struct watch_news, i);

        if (item->change == WATCH_EXITED)
            g_array_append_val(silent_processes->exited, item->pid);
    }
    if (overflowed)
        watch_recount(silent_processes->process_watch, NULL);
}

void silent_processes_note_mapping(struct silent_processes *silent_processes, const struct new_mapping *news)
{
    watch_listen(silent_processes->process_watch);
    const struct watched_process *watched = watch_find(silent_processes->process_watch, news->pid);

    if (!watched || news->time_ns < watched->accounted_ns)
        return;
    g_auto(Descriptor) file = new_mapping_open(news);
    if (code_files_is_annotated(silent_processes->session->code_files, file))
        g_hash_table_insert(silent_processes->silent, GINT_TO_POINTER(news->pid),
                            GSIZE_TO_POINTER(news->time_ns));
}

bool silent_processes_note_message(struct silent_processes *silent_processes, pid_t pid)
{
    watch_listen(silent_processes->process_watch);
    struct watched_process *watched = watch_find(silent_processes->process_watch, pid);

    if (watched)
        watched->accounted_ns = now_ns();
    g_hash_table_remove(silent_processes->silent, GINT_TO_POINTER(pid));
    return watched != NULL;
}

void silent_processes_settle(struct silent_processes *silent_processes)
{
    for (guint i = 0; i < silent_processes->exited->len; i++) {
        pid_t pid = g_array_index(silent_processes->exited, pid_t, i);
        const struct watched_process *watched = watch_find(silent_processes->process_watch, pid);

        if (watched && !watched->has_exited)
            continue;
        silent_processes->count += g_hash_table_remove(silent_processes->silent, GINT_TO_POINTER(pid));
        watch_forget(silent_processes->process_watch, pid);
    }
    g_array_set_size(silent_processes->exited, 0);
}

unsigned silent_processes_count(struct silent_processes *silent_processes)
{
    return silent_processes->count + g_hash_table_size(silent_processes->silent) -
           silent_processes_count_starting(silent_processes);
}

unsigned silent_processes_count_descendants(const struct silent_processes *silent_processes)
{
    return watch_count(silent_processes->process_watch);
}

unsigned silent_processes_count_starting(const struct silent_processes *silent_processes)
{
    g_autoptr(GList) times = g_hash_table_get_values(silent_processes->silent);
    unsigned count = 0;

    for (const GList *time = times; time; time = time->next)
        count += now_ns() - GPOINTER_TO_SIZE(time->data) < TIME_TO_START;
    return count;
}
