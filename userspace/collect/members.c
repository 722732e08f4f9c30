#include "collect/members.h"

#include "trace.skel.h"

#include <bpf/bpf.h>

/* A process that never stops making news must not keep the collector from its other work. */
#define NEWS_AT_ONCE 65536
#define MAX_PASSES 64
#define MAX_DEPTH 256
/* Threads of one process that have different seccomp filters. Each costs a pass over all. */
#define MAX_FILTER_SETS 256

struct members {
    struct trace_bpf *programs;
    struct ring_buffer *ring;
    GHashTable *by_pid;
    GArray *news;
    uint64_t lost_news;
    bool are_marked;
};

struct member *members_find(const struct members *members, pid_t pid)
{
    return g_hash_table_lookup(members->by_pid, GINT_TO_POINTER(pid));
}

void members_forget(struct members *members, pid_t pid)
{
    g_hash_table_remove(members->by_pid, GINT_TO_POINTER(pid));
}

unsigned members_count(const struct members *members)
{
    return g_hash_table_size(members->by_pid);
}

/* The collector itself may be a descendant of the shell that it records. */
static void add(struct members *members, pid_t pid, pid_t parent_pid)
{
    const struct member *parent = members_find(members, parent_pid);
    struct member member = {
        .pid = pid,
        .parent = parent_pid,
        .original_limit = parent ? parent->original_limit : RLIM_INFINITY,
        .recorded_as = parent ? parent->recorded_as : 0,
    };

    if (pid && pid != getpid())
        g_hash_table_insert(members->by_pid, GINT_TO_POINTER(pid), g_memdup2(&member, sizeof(member)));
}

static int hear(void *context, void *data, size_t size G_GNUC_UNUSED)
{
    struct members *members = context;
    const struct member_news *news = data;
    struct member *member = members_find(members, (pid_t)news->pid);

    if (news->change == MEMBER_FORKED || news->change == MEMBER_VFORKED ||
        (news->change == MEMBER_MOVED_IN && (!member || member->has_exited)))
        add(members, (pid_t)news->pid, (pid_t)news->parent);
    else if (member && (news->change == MEMBER_EXITED || news->change == MEMBER_MOVED_OUT))
        member->has_exited = true;
    g_array_append_vals(members->news, news, 1);
    return members->news->len < NEWS_AT_ONCE ? 0 : -EAGAIN;
}

bool members_listen(struct members *members)
{
    ring_buffer__consume(members->ring);
    return members->news->len > 0;
}

GArray *members_take_news(struct members *members, bool *overflowed)
{
    uint64_t lost = __atomic_load_n(&members->programs->bss->lost_news, __ATOMIC_RELAXED);
    GArray *news = members->news;

    members_listen(members);
    members->news = g_array_new(FALSE, FALSE, sizeof(struct member_news));
    *overflowed |= lost != members->lost_news;
    members->lost_news = lost;
    return news;
}

/* The struct member_thread of one process, or with NULL of all. NULL sets errno. */
static GArray *list_threads(const struct members *members, const struct proc *proc)
{
    union bpf_iter_link_info which = {.task.pid_fd = proc ? (__u32)proc->pidfd : 0};
    LIBBPF_OPTS(bpf_link_create_opts, options, .iter_info = &which, .iter_info_len = sizeof(which));
    g_auto(Descriptor) link =
        bpf_link_create(bpf_program__fd(members->programs->progs.on_thread), 0, BPF_TRACE_ITER, &options);
    g_auto(Descriptor) iterator = link >= 0 ? bpf_iter_create(link) : -1;

    if (iterator < 0)
        return NULL;
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(struct member_thread));
    struct member_thread thread;
    for (ssize_t size; (size = read(iterator, &thread, sizeof(thread))) != 0;) {
        if (size == sizeof(thread))
            g_array_append_val(threads, thread);
        else if (size > 0 || errno != EAGAIN)
            return NULL;
    }
    return g_steal_pointer(&threads);
}

bool members_inspect(const struct members *members, const struct proc *proc, struct member_thread *whole)
{
    g_autoptr(GArray) threads = list_threads(members, proc);

    *whole = (struct member_thread){0};
    for (guint i = 0; threads && i < threads->len; i++) {
        const struct member_thread *thread = &g_array_index(threads, struct member_thread, i);

        whole->borrows_memory |= thread->borrows_memory;
        whole->has_execed |= thread->has_execed;
    }
    return threads && threads->len > 0;
}

static bool add_filters(const struct members *members, const struct proc *proc, uint64_t which,
                        GPtrArray *all)
{
    const struct member_filters *filters = &members->programs->bss->filters;

    members->programs->bss->filters.count = 0;
    members->programs->bss->wanted_filter = which;
    g_autoptr(GArray) threads = list_threads(members, proc);

    members->programs->bss->wanted_filter = 0;
    for (uint32_t i = 0, at = 0; i < filters->count; at += filters->lengths[i++])
        g_ptr_array_add(all, g_bytes_new(&filters->steps[at], filters->lengths[i] * sizeof(*filters->steps)));
    return threads && filters->count > 0;
}

GPtrArray *members_read_filters(const struct members *members, const struct proc *proc)
{
    g_autoptr(GArray) threads = list_threads(members, proc);
    g_autoptr(GPtrArray) filters = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    for (guint i = 0; threads && i < threads->len; i++) {
        uint64_t filter = g_array_index(threads, struct member_thread, i).filter;

        if (filter && g_hash_table_add(seen, GSIZE_TO_POINTER(filter)) &&
            (g_hash_table_size(seen) > MAX_FILTER_SETS || !add_filters(members, proc, filter, filters)))
            return NULL;
    }
    return threads && threads->len > 0 ? g_steal_pointer(&filters) : NULL;
}

static GArray *list_all_threads(const struct members *members)
{
    for (int pass = 1;; pass++) {
        uint64_t before = members->programs->bss->descendants_found;
        g_autoptr(GArray) threads = list_threads(members, NULL);

        if (!threads || members->programs->bss->descendants_found == before || pass == MAX_PASSES)
            return g_steal_pointer(&threads);
    }
}

static gboolean is_absent(void *pid, void *member G_GNUC_UNUSED, void *present)
{
    return !g_hash_table_contains(present, pid);
}

bool members_recount(struct members *members, GError **error)
{
    members_listen(members);
    g_autoptr(GArray) threads = list_all_threads(members);
    if (!threads)
        return fail_errno(error, errno, "cannot list the processes with BPF");

    g_autoptr(GHashTable) present = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < threads->len; i++) {
        const struct member_thread *thread = &g_array_index(threads, struct member_thread, i);
        const struct member *known = members_find(members, (pid_t)thread->pid);

        if (!known || known->has_exited)
            add(members, (pid_t)thread->pid, (pid_t)thread->parent);
        g_hash_table_add(present, GUINT_TO_POINTER(thread->pid));
    }
    g_hash_table_foreach_remove(members->by_pid, is_absent, present);
    return true;
}

static int depth_of(const struct members *members, pid_t pid)
{
    int depth = 0;

    for (const struct member *member; depth < MAX_DEPTH && (member = members_find(members, pid)); depth++)
        pid = member->parent;
    return depth;
}

static int compare_depths(const void *left, const void *right, void *members)
{
    pid_t a = *(const pid_t *)left;
    pid_t b = *(const pid_t *)right;
    int difference = depth_of(members, a) - depth_of(members, b);

    return difference ? difference : a - b;
}

GArray *members_list(const struct members *members)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    GHashTableIter iterator;
    struct member *member;

    g_hash_table_iter_init(&iterator, members->by_pid);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&member))
        g_array_append_val(pids, member->pid);
    g_array_sort_with_data(pids, compare_depths, (void *)members);
    return pids;
}

static void renew_mark(void *pid, void *data, void *until)
{
    struct member *member = data;

    if (!member->has_exited)
        mark_renew(GPOINTER_TO_INT(pid), &member->original_limit, *(const uint64_t *)until);
}

/* An exit is told of before its PID is free, so after listening the PIDs are those of members. */
void members_mark(struct members *members, uint64_t until)
{
    members->are_marked = true;
    members_listen(members);
    g_hash_table_foreach(members->by_pid, renew_mark, &until);
}

static void remove_mark(void *pid, void *data, void *unused G_GNUC_UNUSED)
{
    const struct member *member = data;

    if (!member->has_exited)
        mark_remove(GPOINTER_TO_INT(pid), member->original_limit);
}

void members_unmark(struct members *members)
{
    if (!members->are_marked)
        return;
    members_listen(members);
    g_hash_table_foreach(members->by_pid, remove_mark, NULL);
}

static bool start(struct members *members, const struct proc *root, GError **error)
{
    const __u32 nothing = 0;

    members->ring = ring_buffer__new(bpf_map__fd(members->programs->maps.news), hear, members, NULL);
    if (!members->ring)
        return fail_errno(error, errno, "cannot map a BPF ring buffer");
    if (root && bpf_map_update_elem(bpf_map__fd(members->programs->maps.descendants), &root->pidfd, &nothing,
                                    BPF_ANY))
        return fail_errno(error, errno, "cannot tell the BPF programs about it");
    return members_recount(members, error);
}

struct members *members_new(struct tracer *tracer, const struct proc *root, GError **error)
{
    struct members *members = g_new(struct members, 1);

    *members = (struct members){
        .programs = tracer_programs(tracer),
        .by_pid = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .news = g_array_new(FALSE, FALSE, sizeof(struct member_news)),
    };
    if (start(members, root, error))
        return members;
    members_free(members);
    return NULL;
}

void members_free(struct members *members)
{
    ring_buffer__free(members->ring);
    g_hash_table_unref(members->by_pid);
    g_array_unref(members->news);
    g_free(members);
}

int members_fd(const struct members *members)
{
    return bpf_map__fd(members->programs->maps.news);
}
