#include "collect/kernel/process_watch.h"

#include "skeleton.h"

#include <bpf/bpf.h>

/* A process that never stops forking must not keep the collector from its other work. */
#define EVENTS_AT_ONCE 65536
/* See list_all_threads(). */
#define MAX_PASSES 64
#define MAX_DEPTH 256
/* The most chains of seccomp filters in one process. Reading each costs a pass over all its threads. */
#define MAX_FILTER_SETS 256

struct process_watch {
    struct collector_bpf *programs;
    struct ring_buffer *ring;
    GHashTable *by_pid;
    GArray *events;       /* received, and not yet taken */
    uint64_t lost_events; /* the programs' count at the last take */
    bool has_exec_marks;
};

struct watched_process *process_watch_find(const struct process_watch *watch, pid_t pid)
{
    return g_hash_table_lookup(watch->by_pid, GINT_TO_POINTER(pid));
}

void process_watch_forget(struct process_watch *watch, pid_t pid)
{
    g_hash_table_remove(watch->by_pid, GINT_TO_POINTER(pid));
}

unsigned process_watch_count(const struct process_watch *watch)
{
    return g_hash_table_size(watch->by_pid);
}

/* The collector leaves itself out. It may well be a descendant of the shell that it records. */
static void add(struct process_watch *watch, pid_t pid, pid_t parent_pid)
{
    const struct watched_process *parent = process_watch_find(watch, parent_pid);
    struct watched_process watched = {
        .pid = pid,
        .parent = parent_pid,
        .original_limit = parent ? parent->original_limit : RLIM_INFINITY,
        .recorded_as = parent ? parent->recorded_as : 0,
    };

    if (pid && pid != getpid())
        g_hash_table_insert(watch->by_pid, GINT_TO_POINTER(pid), g_memdup2(&watched, sizeof(watched)));
}

/* A negative result makes libbpf leave the rest in the ring. */
static int receive_event(void *context, void *data, size_t size G_GNUC_UNUSED)
{
    struct process_watch *watch = context;
    const struct process_event *event = data;
    struct watched_process *watched = process_watch_find(watch, (pid_t)event->pid);

    if (event->kind == PROCESS_FORKED || event->kind == PROCESS_VFORKED ||
        (event->kind == PROCESS_MOVED_IN && (!watched || watched->has_exited)))
        add(watch, (pid_t)event->pid, (pid_t)event->parent);
    else if (watched && (event->kind == PROCESS_EXITED || event->kind == PROCESS_MOVED_OUT))
        watched->has_exited = true;
    g_array_append_vals(watch->events, event, 1);
    return watch->events->len < EVENTS_AT_ONCE ? 0 : -EAGAIN;
}

bool process_watch_update(struct process_watch *watch)
{
    ring_buffer__consume(watch->ring);
    return watch->events->len > 0;
}

GArray *process_watch_take_events(struct process_watch *watch, bool *overflowed)
{
    /* Atomic only because the BPF programs add to it meanwhile. It orders nothing. */
    uint64_t lost = __atomic_load_n(&watch->programs->bss->lost_events, __ATOMIC_RELAXED);
    GArray *events = watch->events;

    process_watch_update(watch);
    watch->events = g_array_new(FALSE, FALSE, sizeof(struct process_event));
    *overflowed |= lost != watch->lost_events;
    watch->lost_events = lost;
    return events;
}

/* The struct thread_report of one process, or of all if `proc` is NULL. Returns NULL with errno set. */
static GArray *list_threads(const struct process_watch *watch, const struct proc *proc)
{
    union bpf_iter_link_info which = {.task.pid_fd = proc ? (__u32)proc->pidfd : 0};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
    g_auto(Descriptor) link =
        bpf_link_create(bpf_program__fd(watch->programs->progs.on_thread), 0, BPF_TRACE_ITER, &options);
    g_auto(Descriptor) iterator = link >= 0 ? bpf_iter_create(link) : -1;

    if (iterator < 0)
        return NULL;
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(struct thread_report));
    struct thread_report thread;
    for (ssize_t size; (size = read(iterator, &thread, sizeof(thread))) != 0;) {
        if (size == sizeof(thread))
            g_array_append_val(threads, thread);
        else if (size > 0 || errno != EAGAIN)
            return NULL;
    }
    return g_steal_pointer(&threads);
}

bool process_watch_inspect(const struct process_watch *watch, const struct proc *proc,
                           struct thread_report *whole)
{
    g_autoptr(GArray) threads = list_threads(watch, proc);

    *whole = (struct thread_report){0};
    for (guint i = 0; threads && i < threads->len; i++) {
        const struct thread_report *thread = &g_array_index(threads, struct thread_report, i);

        whole->shares_memory |= thread->shares_memory;
        whole->has_execed |= thread->has_execed;
    }
    return threads && threads->len > 0;
}

/* `which` is a thread_report.filter. The iterator copies that chain of filters when it meets it. */
static bool add_filters(const struct process_watch *watch, const struct proc *proc, uint64_t which,
                        GPtrArray *all)
{
    const struct seccomp_filter_copy *filters = &watch->programs->bss->filters;

    watch->programs->bss->filters.count = 0;
    watch->programs->bss->wanted_filter = which;
    g_autoptr(GArray) threads = list_threads(watch, proc);

    watch->programs->bss->wanted_filter = 0;
    for (uint32_t i = 0, at = 0; i < filters->count; at += filters->lengths[i++])
        g_ptr_array_add(all, g_bytes_new(&filters->steps[at], filters->lengths[i] * sizeof(*filters->steps)));
    return threads && filters->count > 0;
}

GPtrArray *process_watch_read_filters(const struct process_watch *watch, const struct proc *proc)
{
    g_autoptr(GArray) threads = list_threads(watch, proc);
    g_autoptr(GPtrArray) filters = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    for (guint i = 0; threads && i < threads->len; i++) {
        uint64_t filter = g_array_index(threads, struct thread_report, i).filter;

        if (filter && g_hash_table_add(seen, GSIZE_TO_POINTER(filter)) &&
            (g_hash_table_size(seen) > MAX_FILTER_SETS || !add_filters(watch, proc, filter, filters)))
            return NULL;
    }
    return threads && threads->len > 0 ? g_steal_pointer(&filters) : NULL;
}

/* A pass finds a descendant only if it knows the parent already, so passes go on until one finds no more. */
static GArray *list_all_threads(const struct process_watch *watch)
{
    for (int pass = 1;; pass++) {
        uint64_t before = watch->programs->bss->descendants_found;
        g_autoptr(GArray) threads = list_threads(watch, NULL);

        if (!threads || watch->programs->bss->descendants_found == before || pass == MAX_PASSES)
            return g_steal_pointer(&threads);
    }
}

static gboolean is_absent(void *pid, void *watched G_GNUC_UNUSED, void *present)
{
    return !g_hash_table_contains(present, pid);
}

bool process_watch_relist(struct process_watch *watch, GError **error)
{
    process_watch_update(watch);
    g_autoptr(GArray) threads = list_all_threads(watch);
    if (!threads)
        return fail_errno(error, errno, "cannot list the processes with BPF");

    g_autoptr(GHashTable) present = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < threads->len; i++) {
        const struct thread_report *thread = &g_array_index(threads, struct thread_report, i);
        const struct watched_process *known = process_watch_find(watch, (pid_t)thread->pid);

        if (!known || known->has_exited)
            add(watch, (pid_t)thread->pid, (pid_t)thread->parent);
        g_hash_table_add(present, GUINT_TO_POINTER(thread->pid));
    }
    g_hash_table_foreach_remove(watch->by_pid, is_absent, present);
    return true;
}

/* PIDs that have been reused can make a circle of parents, hence the limit. */
static int depth_of(const struct process_watch *watch, pid_t pid)
{
    int depth = 0;

    for (const struct watched_process *watched;
         depth < MAX_DEPTH && (watched = process_watch_find(watch, pid)); depth++)
        pid = watched->parent;
    return depth;
}

static int compare_depths(const void *left, const void *right, void *watch)
{
    pid_t a = *(const pid_t *)left;
    pid_t b = *(const pid_t *)right;
    int difference = depth_of(watch, a) - depth_of(watch, b);

    return difference ? difference : a - b;
}

GArray *process_watch_pids(const struct process_watch *watch)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    GHashTableIter iterator;
    struct watched_process *watched;

    g_hash_table_iter_init(&iterator, watch->by_pid);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&watched))
        g_array_append_val(pids, watched->pid);
    g_array_sort_with_data(pids, compare_depths, (void *)watch);
    return pids;
}

static void renew_mark(void *pid, void *data, void *until)
{
    struct watched_process *watched = data;

    if (!watched->has_exited)
        exec_mark_renew(GPOINTER_TO_INT(pid), &watched->original_limit, *(const uint64_t *)until);
}

/* The kernel reports an exit before it frees the PID. So just after an update, no PID is a stranger's. */
void process_watch_renew_exec_marks(struct process_watch *watch, uint64_t until)
{
    watch->has_exec_marks = true;
    process_watch_update(watch);
    g_hash_table_foreach(watch->by_pid, renew_mark, &until);
}

static void remove_mark(void *pid, void *data, void *unused G_GNUC_UNUSED)
{
    const struct watched_process *watched = data;

    if (!watched->has_exited)
        exec_mark_remove(GPOINTER_TO_INT(pid), watched->original_limit);
}

void process_watch_remove_exec_marks(struct process_watch *watch)
{
    if (!watch->has_exec_marks)
        return;
    process_watch_update(watch);
    g_hash_table_foreach(watch->by_pid, remove_mark, NULL);
}

static bool start(struct process_watch *watch, const struct proc *root, GError **error)
{
    const __u32 nothing = 0;

    watch->ring =
        ring_buffer__new(bpf_map__fd(watch->programs->maps.process_events), receive_event, watch, NULL);
    if (!watch->ring)
        return fail_errno(error, errno, "cannot map a BPF ring buffer");
    if (root &&
        bpf_map_update_elem(bpf_map__fd(watch->programs->maps.descendants), &root->pidfd, &nothing, BPF_ANY))
        return fail_errno(error, errno, "cannot tell the BPF programs about it");
    return process_watch_relist(watch, error);
}

struct process_watch *process_watch_new(struct ebpf *ebpf, const struct proc *root, GError **error)
{
    struct process_watch *watch = g_new(struct process_watch, 1);

    *watch = (struct process_watch){
        .programs = ebpf_programs(ebpf),
        .by_pid = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .events = g_array_new(FALSE, FALSE, sizeof(struct process_event)),
    };
    if (start(watch, root, error))
        return watch;
    process_watch_free(watch);
    return NULL;
}

void process_watch_free(struct process_watch *watch)
{
    ring_buffer__free(watch->ring);
    g_hash_table_unref(watch->by_pid);
    g_array_unref(watch->events);
    g_free(watch);
}

int process_watch_fd(const struct process_watch *watch)
{
    return bpf_map__fd(watch->programs->maps.process_events);
}
