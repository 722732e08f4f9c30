/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The few kernel structures that the programs read. libbpf relocates each field when it loads them, so the
 * build needs nothing from the build machine's kernel.
 */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The values are the running kernel's, through bpf_core_enum_value(). */
enum cpuhp_state {
    CPUHP_AP_PERF_ONLINE,
    CPUHP_AP_ACTIVE,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sock_fprog_kern {
    unsigned short len;
    void *filter;
};

struct bpf_prog {
    struct sock_fprog_kern *orig_prog;
};

struct seccomp_filter {
    struct seccomp_filter *prev;
    struct bpf_prog *prog;
};

struct seccomp {
    int mode;
    struct seccomp_filter *filter;
};

struct thread_struct {
    unsigned long fsbase;
    unsigned long gsbase;
};

struct ns_common {
    unsigned inum;
};

struct pid_namespace {
    struct ns_common ns;
};

/* Whole, since it is an array's element. */
struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

struct kernfs_node {
    __u64 id;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

typedef struct {
    int counter;
} atomic_t;

struct signal_struct {
    atomic_t live;
};

struct task_struct {
    unsigned flags;
    int tgid;
    struct mm_struct *mm;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    struct css_set *cgroups;
    struct seccomp seccomp;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task { // NOLINT(bugprone-reserved-identifier): the kernel's name
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

#define PF_EXITING 0x4
#define PF_FORKNOEXEC 0x40
#define PF_KTHREAD 0x200000

/* BPF has no such instruction, and clang 15 never finishes compiling the builtin. */
static __always_inline int count_leading_zeros(__u64 value)
{
    int zeros = 63;

    for (int shift = 32; shift; shift /= 2) {
        if (value >> shift) {
            value >>= shift;
            zeros -= shift;
        }
    }
    return zeros;
}
#define __builtin_clzll count_leading_zeros // NOLINT(bugprone-reserved-identifier)
