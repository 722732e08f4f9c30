#include "start/interpose.h"

#include "arch/arch.h"
#include "modules/scan.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Weak, so that a static program does not get the dynamic loader linked in for it. */
#pragma weak dlsym

/* These two stand in for the C library's in a static program, which has no second definition of a name. */
static long own_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    const long max_errno = 4095;
    long result = arch_system_call(number, a, b, c, d, e, f);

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

/* Second names for the executable's definitions, which nothing can override. */
extern const char our_syscall[] RUNTIME_PRIVATE(syscall);
extern const char our_prctl[] RUNTIME_PRIVATE(prctl);

/* The program or a sanitizer may have definitions of its own, and a version script may hide ours. */
void interpose_start(struct runtime_process *process)
{
    if (!dlsym || !scan_program_is_dynamic()) {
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
