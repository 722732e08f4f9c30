#include "collect/kernel/process_watch.h"

#include "skeleton.h"

#include <bpf/bpf.h>

/* A process that never stops making news must not keep the collector from its other work. */
#define NEWS_AT_ONCE 65536
#define MAX_PASSES 64
#define MAX_DEPTH 256
/* Threads of one process that have different seccomp filters. Each costs a pass over all. */
#define MAX_FILTER_SETS 256

struct process_watch {
    struct collector_bpf *programs;
    struct ring_buffer *ring;
    GHashTable *by_pid;
    GArray *news;
    uint64_t lost_news;
    bool are_marked;
};

struct watched_process *watch_find(const struct process_watch *process_watch, pid_t pid)
{
    return g_hash_table_lookup(process_watch->by_pid, GINT_TO_POINTER(pid));
}

void watch_forget(struct process_watch *process_watch, pid_t pid)
{
    g_hash_table_remove(process_watch->by_pid, GINT_TO_POINTER(pid));
}

unsigned watch_count(const struct process_watch *process_watch)
{
    return g_hash_table_size(process_watch->by_pid);
}

/* The collector itself may be a descendant of the shell that it records. */
static void add(struct process_watch *process_watch, pid_t pid, pid_t parent_pid)
{
    const struct watched_process *parent = watch_find(process_watch, parent_pid);
    struct watched_process watched = {
        .pid = pid,
        .parent = parent_pid,
        .original_limit = parent ? parent->original_limit : RLIM_INFINITY,
        .recorded_as = parent ? parent->recorded_as : 0,
    };

    if (pid && pid != getpid())
        g_hash_table_insert(process_watch->by_pid, GINT_TO_POINTER(pid),
                            g_memdup2(&watched, sizeof(watched)));
}

static int hear(void *context, void *data, size_t size G_GNUC_UNUSED)
{
    struct process_watch *process_watch = context;
    const struct watch_news *news = data;
    struct watched_process *watched = watch_find(process_watch, (pid_t)news->pid);

    if (news->change == WATCH_FORKED || news->change == WATCH_VFORKED ||
        (news->change == WATCH_MOVED_IN && (!watched || watched->has_exited)))
        add(process_watch, (pid_t)news->pid, (pid_t)news->parent);
    else if (watched && (news->change == WATCH_EXITED || news->change == WATCH_MOVED_OUT))
        watched->has_exited = true;
    g_array_append_vals(process_watch->news, news, 1);
    return process_watch->news->len < NEWS_AT_ONCE ? 0 : -EAGAIN;
}

bool watch_listen(struct process_watch *process_watch)
{
    ring_buffer__consume(process_watch->ring);
    return process_watch->news->len > 0;
}

GArray *watch_take_news(struct process_watch *process_watch, bool *overflowed)
{
    uint64_t lost = __atomic_load_n(&process_watch->programs->bss->lost_news, __ATOMIC_RELAXED);
    GArray *news = process_watch->news;

    watch_listen(process_watch);
    process_watch->news = g_array_new(FALSE, FALSE, sizeof(struct watch_news));
    *overflowed |= lost != process_watch->lost_news;
    process_watch->lost_news = lost;
    return news;
}

/* The struct watch_thread of one process, or with NULL of all. NULL sets errno. */
static GArray *list_threads(const struct process_watch *process_watch, const struct proc *proc)
{
    union bpf_iter_link_info which = {.task.pid_fd = proc ? (__u32)proc->pidfd : 0};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
    g_auto(Descriptor) link = bpf_link_create(bpf_program__fd(process_watch->programs->progs.on_thread), 0,
                                              BPF_TRACE_ITER, &options);
    g_auto(Descriptor) iterator = link >= 0 ? bpf_iter_create(link) : -1;

    if (iterator < 0)
        return NULL;
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(struct watch_thread));
    struct watch_thread thread;
    for (ssize_t size; (size = read(iterator, &thread, sizeof(thread))) != 0;) {
        if (size == sizeof(thread))
            g_array_append_val(threads, thread);
        else if (size > 0 || errno != EAGAIN)
            return NULL;
    }
    return g_steal_pointer(&threads);
}

bool watch_inspect(const struct process_watch *process_watch, const struct proc *proc,
                   struct watch_thread *whole)
{
    g_autoptr(GArray) threads = list_threads(process_watch, proc);

    *whole = (struct watch_thread){0};
    for (guint i = 0; threads && i < threads->len; i++) {
        const struct watch_thread *thread = &g_array_index(threads, struct watch_thread, i);

        whole->shares_memory |= thread->shares_memory;
        whole->has_execed |= thread->has_execed;
    }
    return threads && threads->len > 0;
}

static bool add_filters(const struct process_watch *process_watch, const struct proc *proc, uint64_t which,
                        GPtrArray *all)
{
    const struct watch_filters *filters = &process_watch->programs->bss->filters;

    process_watch->programs->bss->filters.count = 0;
    process_watch->programs->bss->wanted_filter = which;
    g_autoptr(GArray) threads = list_threads(process_watch, proc);

    process_watch->programs->bss->wanted_filter = 0;
    for (uint32_t i = 0, at = 0; i < filters->count; at += filters->lengths[i++])
        g_ptr_array_add(all, g_bytes_new(&filters->steps[at], filters->lengths[i] * sizeof(*filters->steps)));
    return threads && filters->count > 0;
}

GPtrArray *watch_read_filters(const struct process_watch *process_watch, const struct proc *proc)
{
    g_autoptr(GArray) threads = list_threads(process_watch, proc);
    g_autoptr(GPtrArray) filters = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    for (guint i = 0; threads && i < threads->len; i++) {
        uint64_t filter = g_array_index(threads, struct watch_thread, i).filter;

        if (filter && g_hash_table_add(seen, GSIZE_TO_POINTER(filter)) &&
            (g_hash_table_size(seen) > MAX_FILTER_SETS || !add_filters(process_watch, proc, filter, filters)))
            return NULL;
    }
    return threads && threads->len > 0 ? g_steal_pointer(&filters) : NULL;
}

static GArray *list_all_threads(const struct process_watch *process_watch)
{
    for (int pass = 1;; pass++) {
        uint64_t before = process_watch->programs->bss->descendants_found;
        g_autoptr(GArray) threads = list_threads(process_watch, NULL);

        if (!threads || process_watch->programs->bss->descendants_found == before || pass == MAX_PASSES)
            return g_steal_pointer(&threads);
    }
}

static gboolean is_absent(void *pid, void *watched G_GNUC_UNUSED, void *present)
{
    return !g_hash_table_contains(present, pid);
}

bool watch_recount(struct process_watch *process_watch, GError **error)
{
    watch_listen(process_watch);
    g_autoptr(GArray) threads = list_all_threads(process_watch);
    if (!threads)
        return fail_errno(error, errno, "cannot list the processes with BPF");

    g_autoptr(GHashTable) present = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < threads->len; i++) {
        const struct watch_thread *thread = &g_array_index(threads, struct watch_thread, i);
        const struct watched_process *known = watch_find(process_watch, (pid_t)thread->pid);

        if (!known || known->has_exited)
            add(process_watch, (pid_t)thread->pid, (pid_t)thread->parent);
        g_hash_table_add(present, GUINT_TO_POINTER(thread->pid));
    }
    g_hash_table_foreach_remove(process_watch->by_pid, is_absent, present);
    return true;
}

static int depth_of(const struct process_watch *process_watch, pid_t pid)
{
    int depth = 0;

    for (const struct watched_process *watched;
         depth < MAX_DEPTH && (watched = watch_find(process_watch, pid)); depth++)
        pid = watched->parent;
    return depth;
}

static int compare_depths(const void *left, const void *right, void *process_watch)
{
    pid_t a = *(const pid_t *)left;
    pid_t b = *(const pid_t *)right;
    int difference = depth_of(process_watch, a) - depth_of(process_watch, b);

    return difference ? difference : a - b;
}

GArray *watch_list(const struct process_watch *process_watch)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    GHashTableIter iterator;
    struct watched_process *watched;

    g_hash_table_iter_init(&iterator, process_watch->by_pid);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&watched))
        g_array_append_val(pids, watched->pid);
    g_array_sort_with_data(pids, compare_depths, (void *)process_watch);
    return pids;
}

static void renew_mark(void *pid, void *data, void *until)
{
    struct watched_process *watched = data;

    if (!watched->has_exited)
        exec_mark_renew(GPOINTER_TO_INT(pid), &watched->original_limit, *(const uint64_t *)until);
}

/* An exit is told of before its PID is free, so after listening the PIDs are those of members. */
void watch_mark(struct process_watch *process_watch, uint64_t until)
{
    process_watch->are_marked = true;
    watch_listen(process_watch);
    g_hash_table_foreach(process_watch->by_pid, renew_mark, &until);
}

static void remove_mark(void *pid, void *data, void *unused G_GNUC_UNUSED)
{
    const struct watched_process *watched = data;

    if (!watched->has_exited)
        exec_mark_remove(GPOINTER_TO_INT(pid), watched->original_limit);
}

void watch_unmark(struct process_watch *process_watch)
{
    if (!process_watch->are_marked)
        return;
    watch_listen(process_watch);
    g_hash_table_foreach(process_watch->by_pid, remove_mark, NULL);
}

static bool start(struct process_watch *process_watch, const struct proc *root, GError **error)
{
    const __u32 nothing = 0;

    process_watch->ring =
        ring_buffer__new(bpf_map__fd(process_watch->programs->maps.news), hear, process_watch, NULL);
    if (!process_watch->ring)
        return fail_errno(error, errno, "cannot map a BPF ring buffer");
    if (root && bpf_map_update_elem(bpf_map__fd(process_watch->programs->maps.descendants), &root->pidfd,
                                    &nothing, BPF_ANY))
        return fail_errno(error, errno, "cannot tell the BPF programs about it");
    return watch_recount(process_watch, error);
}

struct process_watch *watch_new(struct ebpf *ebpf, const struct proc *root, GError **error)
{
    struct process_watch *process_watch = g_new(struct process_watch, 1);

    *process_watch = (struct process_watch){
        .programs = ebpf_programs(ebpf),
        .by_pid = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .news = g_array_new(FALSE, FALSE, sizeof(struct watch_news)),
    };
    if (start(process_watch, root, error))
        return process_watch;
    watch_free(process_watch);
    return NULL;
}

void watch_free(struct process_watch *process_watch)
{
    ring_buffer__free(process_watch->ring);
    g_hash_table_unref(process_watch->by_pid);
    g_array_unref(process_watch->news);
    g_free(process_watch);
}

int watch_fd(const struct process_watch *process_watch)
{
    return bpf_map__fd(process_watch->programs->maps.news);
}
