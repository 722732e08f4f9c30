/*
 * Code that was not built with dbmbpf may install a seccomp filter too, and an armed process must not make a
 * system call after that. So an executable stands between all its code and the two functions that can do it.
 */
#include "process.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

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

extern const char our_syscall[] RUNTIME_PRIVATE(syscall);
extern const char our_prctl[] RUNTIME_PRIVATE(prctl);

/* The program or a sanitizer may have definitions of its own, and a version script may hide ours. */
void interpose_start(struct process *process)
{
    if (!dlsym || !survey_program_is_dynamic()) {
        process->sees_filters =
            (uintptr_t)syscall == (uintptr_t)our_syscall && (uintptr_t)prctl == (uintptr_t)our_prctl;
        return;
    }
    void *found_syscall = dlsym(RTLD_NEXT, "syscall");
    void *found_prctl = dlsym(RTLD_NEXT, "prctl");

    if (found_syscall && found_prctl) {
        next_syscall = found_syscall;
        next_prctl = found_prctl;
    }
    process->sees_filters =
        dlsym(RTLD_DEFAULT, "syscall") == our_syscall && dlsym(RTLD_DEFAULT, "prctl") == our_prctl;
}
