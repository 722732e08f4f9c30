// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Knows which processes are in the recording's scope, annotated or not, and tells the collector as they come
 * and go (collect/kernel/process_watch.h).
 *
 * A cgroup can be asked about at any time. Descent cannot, since an orphan gets a new parent. So each
 * descendant is tagged at its fork, with task storage, and an iterator tags those that were there before.
 */
#include "kernel.h"

#include <linux/seccomp.h>

#include <bpf/bpf_tracing.h>

#include "process_watch.bpf.h"

#define MAX_NAMESPACE_DEPTH 32
#define MAX_CGROUP_DEPTH 256

/* The collector sets these three before it loads the programs. */
const volatile enum watch_scope scope;
const volatile __u64 cgroup_id;
const volatile __u32 pid_namespace; /* the inode of the collector's PID namespace */

/* The atomic additions to this only keep the processors from losing each other's. They order nothing. */
__u64 lost_events;
__u64 descendants_found; /* by the iterator, in all its passes */

/* The collector puts a thread_report.filter here, and the iterator's next pass copies those filters. */
__u64 wanted_filter;
struct seccomp_filter_copy filters;

/* Every thread of a descendant has an entry, since any of them may take the leader's place by an exec. */
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, __u32);
} descendants SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 20);
} process_events SEC(".maps");

/* The PID in the collector's namespace, or 0 for a process that the collector cannot see. */
static __noinline __u32 process_id(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    unsigned deepest = BPF_CORE_READ(pid, level);

    for (unsigned level = 0; level <= MAX_NAMESPACE_DEPTH && level <= deepest; level++) {
        struct upid *number = &pid->numbers[level];

        if (BPF_CORE_READ(number, ns, ns.inum) == pid_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

static __always_inline int is_in_cgroup(struct task_struct *task)
{
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);

    for (int depth = 0; cgroup && depth < MAX_CGROUP_DEPTH; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == cgroup_id)
            return 1;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return 0;
}

static __always_inline int is_descendant(struct task_struct *task)
{
    return bpf_task_storage_get(&descendants, task, NULL, 0) != NULL;
}

static __always_inline int add_descendant(struct task_struct *task)
{
    if (bpf_task_storage_get(&descendants, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE))
        return 1;
    __sync_fetch_and_add(&lost_events, 1);
    return 0;
}

static __always_inline int is_watched(struct task_struct *task)
{
    if (task->flags & PF_KTHREAD)
        return 0;
    if (scope == WATCH_TREE)
        return is_descendant(task);
    return scope == WATCH_ALL || is_in_cgroup(task);
}

/* True between vfork and exec. During that time the task is counted as its parent. */
static __always_inline int shares_memory(struct task_struct *task)
{
    return BPF_CORE_READ(task, mm) == BPF_CORE_READ(task, real_parent, mm);
}

static __always_inline void report_event(enum process_event_kind kind, struct task_struct *task, __u32 parent)
{
    struct process_event item = {.kind = kind, .pid = process_id(task), .parent = parent};

    if (item.pid && bpf_ringbuf_output(&process_events, &item, sizeof(item), 0))
        __sync_fetch_and_add(&lost_events, 1);
}

__hidden int report_event_of_current_task(enum process_event_kind kind)
{
    struct task_struct *task = bpf_get_current_task_btf();

    if (is_watched(task))
        report_event(kind, shares_memory(task) ? task->real_parent : task, 0);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    if (scope == WATCH_TREE && is_descendant(parent))
        add_descendant(child);
    if (child->tgid != parent->tgid && is_watched(child))
        report_event(child->mm == parent->mm ? PROCESS_VFORKED : PROCESS_FORKED, child, process_id(parent));
    return 0;
}

/* Each thread passes this tracepoint, and `live` is 0 for the last. */
SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    if (task->signal->live.counter == 0 && is_watched(task))
        report_event(PROCESS_EXITED, task, 0);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(on_move, void *cgroup __attribute__((unused)), const char *path __attribute__((unused)),
             struct task_struct *task)
{
    report_event(is_watched(task) ? PROCESS_MOVED_IN : PROCESS_MOVED_OUT, task, 0);
    return 0;
}

/* The address of the innermost filter serves to tell chains apart. Strict mode has none, and is given 1. */
static __always_inline __u64 filter_of(struct task_struct *task)
{
    if (!bpf_core_field_exists(task->seccomp.mode) || task->seccomp.mode == SECCOMP_MODE_DISABLED)
        return 0;
    return task->seccomp.mode == SECCOMP_MODE_FILTER ? (__u64)BPF_CORE_READ(task, seccomp.filter) : 1;
}

/*
 * Copies a filter, which the kernel keeps as it was given, to `filters.steps[at]`. Returns its length, or -1.
 */
__noinline int copy_filter(__u64 address, __u32 at)
{
    struct sock_fprog_kern *program = BPF_CORE_READ((struct seccomp_filter *)address, prog, orig_prog);
    __u64 length = BPF_CORE_READ(program, len);

    if (!length || length > SECCOMP_FILTER_STEPS || at > SECCOMP_ALL_STEPS ||
        bpf_probe_read_kernel(&filters.steps[at], length * sizeof(__u64), BPF_CORE_READ(program, filter)))
        return -1;
    return (int)length;
}

/* `filters.count` stays 0 unless the whole chain has been copied. */
static __always_inline void copy_filters(struct task_struct *task)
{
    struct seccomp_filter *filter = BPF_CORE_READ(task, seccomp.filter);
    __u32 at = 0;

    wanted_filter = 0;
    filters.lengths[0] = 0;
    filters.count = !filter;
    for (int count = 0; filter && count < SECCOMP_MAX_FILTERS; count++) {
        int length = copy_filter((__u64)filter, at);

        if (length < 0)
            return;
        filters.lengths[count] = (__u16)length;
        at += (__u32)length;
        filter = BPF_CORE_READ(filter, prev);
        filters.count = filter ? 0 : count + 1;
    }
}

/*
 * Reports each thread in the scope. It may meet a child before the parent is tagged, so the collector repeats
 * it until `descendants_found` stays the same.
 */
SEC("iter/task")
int on_thread(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;

    if (!task || (task->flags & (PF_EXITING | PF_KTHREAD)))
        return 0;
    if (scope == WATCH_TREE && !is_descendant(task) &&
        (is_descendant(task->group_leader) || is_descendant(task->real_parent)) && add_descendant(task))
        descendants_found++;
    if (!is_watched(task))
        return 0;

    struct thread_report thread = {
        .pid = process_id(task),
        .parent = process_id(task->real_parent),
        .shares_memory = shares_memory(task),
        .has_execed = !(task->flags & PF_FORKNOEXEC),
        .filter = filter_of(task),
    };
    if (thread.filter && thread.filter == wanted_filter)
        copy_filters(task);
    bpf_seq_write(context->meta->seq, &thread, sizeof(thread));
    return 0;
}
