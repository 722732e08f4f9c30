// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Finds the system calls that every thread of a process may make. The kernel keeps, with each seccomp
 * filter, a bitmap of the calls that it and all before it allow whatever their arguments.
 */
#include "kernel.h"

#include <linux/seccomp.h>

#include "maps.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

__u32 threads_seen;
__u64 doubtful_calls[SECCOMP_BITMAP_WORDS];

SEC("iter/task")
int on_thread(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    __u64 allowed[SECCOMP_BITMAP_WORDS] = {0};

    if (!task)
        return 0;
    threads_seen++;
    if (task->seccomp.mode == SECCOMP_MODE_DISABLED)
        return 0;
    /* Strict mode has no filter, so the read fails and leaves nothing allowed. */
    struct seccomp_filter *filter = BPF_CORE_READ(task, seccomp.filter);
    bpf_core_read(allowed, sizeof(allowed), &filter->cache.allow_native);
    for (int word = 0; word < SECCOMP_BITMAP_WORDS; word++)
        doubtful_calls[word] |= ~allowed[word];
    return 0;
}
