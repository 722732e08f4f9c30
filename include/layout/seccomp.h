/*
 * Whether a seccomp filter lets the runtime work.
 *
 * A filter may kill a process for any system call, so the runtime makes none that is not known to pass. It
 * reads the filters that a process installs itself, and the collector reads those that were there before an
 * attach. Many filters look at arguments, as systemd's MemoryDenyWriteExecute= does. So both interpret the
 * filter's program for each call in the lists below, with the arguments that the runtime gives it.
 */
#pragma once

#include "layout/arch.h"
#include "layout/types.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* In the lists, CALL(name, ...) gives a call and its first arguments, with CALL_ANY for one that varies. */
#define CALL_ANY (-1)

/* clang-format off */
#define CALLS_TO_COUNT(CALL) \
    CALL(rt_sigprocmask, CALL_ANY) CALL(getpid, CALL_ANY) CALL(gettid, CALL_ANY) \
    CALL(prlimit64, 0, CALL_ANY, 0) CALL(memfd_create, CALL_ANY, MFD_CLOEXEC) CALL(ftruncate, CALL_ANY) \
    CALL(mmap, CALL_ANY, CALL_ANY, PROT_READ | PROT_WRITE) CALL(mremap, CALL_ANY, CALL_ANY, CALL_ANY, 0) \
    CALL(munmap, CALL_ANY) CALL(munlock, CALL_ANY) CALL(madvise, CALL_ANY, CALL_ANY, MADV_DONTDUMP) \
    CALL(madvise, CALL_ANY, CALL_ANY, MADV_WIPEONFORK) CALL(close, CALL_ANY) CALL(nanosleep, CALL_ANY) \
    CALL(tgkill, CALL_ANY, CALL_ANY, 0)

/* A launched process needs these as well. */
#define CALLS_WHEN_LAUNCHED(CALL) \
    CALL(openat, CALL_ANY) CALL(readlinkat, CALL_ANY) CALL(mremap, CALL_ANY) CALL(socket, AF_UNIX) \
    CALL(setsockopt, CALL_ANY) CALL(connect, CALL_ANY) CALL(sendmsg, CALL_ANY) CALL(prctl, PR_GET_NAME)

/* Without these a process can count, but cannot unmap the arena afterwards. */
#define CALLS_TO_RELEASE(CALL) \
    CALL(openat, CALL_ANY) CALL(read, CALL_ANY) CALL(getdents64, CALL_ANY) CALL(clock_gettime, CALL_ANY)

/* All that the dispatcher (layout/translation.h) calls for itself, in this program or the next. */
#define CALLS_TO_TRANSLATE(CALL) \
    CALLS_TO_COUNT(CALL) CALLS_WHEN_LAUNCHED(CALL) CALL(read, CALL_ANY) CALL(write, CALL_ANY) \
    CALL(pread64, CALL_ANY) CALL(fcntl, CALL_ANY) CALL(recvmsg, CALL_ANY) CALL(futex, CALL_ANY) \
    CALL(mmap, CALL_ANY, CALL_ANY, PROT_NONE) CALL(mmap, CALL_ANY, CALL_ANY, PROT_READ) \
    CALL(mmap, CALL_ANY, CALL_ANY, PROT_READ | PROT_EXEC) CALL(madvise, CALL_ANY, CALL_ANY, MADV_DONTNEED) \
    CALL(madvise, CALL_ANY, CALL_ANY, MADV_POPULATE_WRITE) CALL(prctl, PR_SET_PTRACER) \
    CALL(rt_sigaction, CALL_ANY) CALL(rt_sigtimedwait, CALL_ANY) CALL(rt_tgsigqueueinfo, CALL_ANY) \
    CALL(sigaltstack, CALL_ANY) CALL(restart_syscall, CALL_ANY) CALL(clock_gettime, CALL_ANY)

/* It makes these in the program's place. */
#define CALLS_FOR_PROGRAM(CALL) \
    CALL(clone, CALL_ANY) CALL(clone3, CALL_ANY) CALL(exit, CALL_ANY) CALL(rt_sigreturn, CALL_ANY)
/* clang-format on */

#define CALL_KNOWN_ARGUMENTS 4

struct runtime_system_call {
    __u16 number;
    __u16 argument_count;
    __s32 arguments[CALL_KNOWN_ARGUMENTS];
};

#define CALL_DESCRIPTION(name, ...) {SYS_##name, sizeof((int[]){__VA_ARGS__}) / sizeof(int), {__VA_ARGS__}},

/* Limits for one call: the branches on unknown values that are pending at once, and the instructions run. */
#define FILTER_MAX_BRANCHES 64
#define FILTER_MAX_STEPS 65536

/* Gives the word at an offset in struct seccomp_data. False if that word varies from call to call. */
static inline bool filter_load(const struct runtime_system_call *call, __u32 offset, __u32 *value)
{
    __u32 word = (offset - (__u32)offsetof(struct seccomp_data, args)) / sizeof(__u32);

    if (offset == offsetof(struct seccomp_data, nr))
        *value = call->number;
    else if (offset == offsetof(struct seccomp_data, arch))
        *value = SECCOMP_AUDIT_ARCH;
    else if (word / 2 < call->argument_count && call->arguments[word / 2] != CALL_ANY)
        *value = word % 2 ? 0 : (__u32)call->arguments[word / 2];
    else
        return false;
    return true;
}

static inline bool filter_compares(struct sock_filter step, __u32 value)
{
    switch (BPF_OP(step.code)) {
    case BPF_JEQ:
        return value == step.k;
    case BPF_JGE:
        return value >= step.k;
    case BPF_JGT:
        return value > step.k;
    default:
        return (value & step.k) != 0;
    }
}

static inline bool filter_returns_allow(struct sock_filter step)
{
    __u32 action = step.k & SECCOMP_RET_ACTION_FULL;

    return step.code == (BPF_RET | BPF_K) && (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG);
}

/* Where a branch depends on something unknown, both ways must lead to the call being allowed. */
static inline bool filter_allows(const struct sock_filter *steps, __u32 length,
                                 const struct runtime_system_call *call)
{
    __u32 pending[FILTER_MAX_BRANCHES];
    __u32 pending_count = 0;
    __u32 value = 0;
    bool is_known = true;

    for (__u32 at = 0, run = 0; at < length && run < FILTER_MAX_STEPS; run++) {
        struct sock_filter step = steps[at++];

        if (BPF_CLASS(step.code) == BPF_RET) {
            if (!filter_returns_allow(step) || pending_count == 0)
                return filter_returns_allow(step);
            at = pending[--pending_count];
            is_known = false;
        } else if (step.code == (BPF_JMP | BPF_JA)) {
            at += step.k < length ? step.k : length;
        } else if (BPF_CLASS(step.code) == BPF_JMP && is_known && BPF_SRC(step.code) == BPF_K) {
            at += filter_compares(step, value) ? step.jt : step.jf;
        } else if (BPF_CLASS(step.code) == BPF_JMP) {
            if (pending_count == FILTER_MAX_BRANCHES)
                return false;
            pending[pending_count++] = at + step.jf;
            at += step.jt;
        } else if (step.code == (BPF_ALU | BPF_AND | BPF_K)) {
            value &= step.k;
        } else {
            is_known = step.code == (BPF_LD | BPF_W | BPF_ABS) && filter_load(call, step.k, &value);
        }
    }
    return false;
}
