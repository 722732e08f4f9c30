/* Reads a seccomp filter before it is installed. */
#include "layout/calls.h"
#include "process.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

static bool passes(uint16_t test, uint32_t value, uint32_t constant)
{
    switch (test) {
    case BPF_JEQ:
        return value == constant;
    case BPF_JGE:
        return value >= constant;
    case BPF_JGT:
        return value > constant;
    default:
        return (value & constant) != 0;
    }
}

/* Follows only what depends on the call's number and architecture. Anything else might forbid it. */
static bool always_allows(const struct sock_fprog *filter, uint32_t number)
{
    uint32_t value = 0;

    for (uint64_t at = 0; at < filter->len; at++) {
        struct sock_filter step = filter->filter[at];

        if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, nr))
            value = number;
        else if (step.code == (BPF_LD | BPF_W | BPF_ABS) && step.k == offsetof(struct seccomp_data, arch))
            value = AUDIT_ARCH_X86_64;
        else if (step.code == (BPF_ALU | BPF_AND))
            value &= step.k;
        else if (step.code == BPF_JMP)
            at += step.k;
        else if (BPF_CLASS(step.code) == BPF_JMP && BPF_SRC(step.code) == BPF_K)
            at += passes(BPF_OP(step.code), value, step.k) ? step.jt : step.jf;
        else
            return step.code == BPF_RET && step.k == SECCOMP_RET_ALLOW;
    }
    return false;
}

#define ALLOWS(name) &&always_allows(filter, SYS_##name)

bool filter_allows_runtime(const struct process *process, const struct sock_fprog *filter)
{
    return true CALLS_WHEN_ATTACHED(ALLOWS) && (!process->launch_page || (true CALLS_WHEN_LAUNCHED(ALLOWS)));
}
