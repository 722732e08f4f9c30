/*
 * Code that was not built with dbmbpf may install a seccomp filter too, and an armed process must not make a
 * system call after that. So an executable stands between all its code and the two functions that can do it.
 */
#include "runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/seccomp.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

/* A static program has no other definition, and must not get the dynamic loader for asking. */
#pragma weak dlsym

static long own_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    const long max_errno = 4095;
    long result = system_call6(number, a, b, c, d, e, f);

    if (result >= 0 || result < -max_errno)
        return result;
    errno = (int)-result;
    return -1;
}

static int own_prctl(int option, long a, long b, long c, long d)
{
    return (int)own_syscall(SYS_prctl, option, a, b, c, d, 0);
}

void *next_syscall = own_syscall;
void *next_prctl = own_prctl;

void interpose_start(void)
{
    if (!dlsym || !getauxval(AT_BASE))
        return;
    void *found_syscall = dlsym(RTLD_NEXT, "syscall");
    void *found_prctl = dlsym(RTLD_NEXT, "prctl");

    if (found_syscall && found_prctl) {
        next_syscall = found_syscall;
        next_prctl = found_prctl;
    }
}

bool interpose_before_prctl(int option, long argument)
{
    if (option == PR_SET_SECCOMP)
        return events_handle(argument == SECCOMP_MODE_STRICT ? EVENT_FORBIDS_CLOCK : EVENT_FILTERS_CALLS, 0);
    return option == PR_SET_TSC && argument != PR_TSC_ENABLE && events_handle(EVENT_FORBIDS_CLOCK, 0);
}

bool interpose_before_seccomp(int operation, unsigned flags)
{
    /* libseccomp tries strict mode with a bad flag, to see whether the kernel has the call. */
    if (operation == SECCOMP_SET_MODE_STRICT && flags == 0)
        return events_handle(EVENT_FORBIDS_CLOCK, 0);
    return operation == SECCOMP_SET_MODE_FILTER && events_handle(EVENT_FILTERS_CALLS, 0);
}
