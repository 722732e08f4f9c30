#include "collect/kernel/ptrace_probe.h"

#include "collect/system/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Writes 0 or an errno value to `report`. An exit status would be lost if SIGCHLD is ignored. */
static _Noreturn void try_tracing_child(int report)
{
    pid_t tracer = getpid();

    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    pid_t child = fork();

    if (child == 0) {
        close(report);
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == tracer)
            pause();
        _exit(0);
    }
    int number = child > 0 && ptrace(PTRACE_SEIZE, child, NULL, NULL) == 0 ? 0 : errno;

    if (child > 0 && kill(child, SIGKILL) == 0)
        waitpid(child, NULL, __WALL);
    (void)!write(report, &number, sizeof number);
    _exit(0);
}

/* Another process makes the trial, since a seccomp filter may kill whoever calls ptrace(). */
bool ptrace_probe(GError **error)
{
    int ends[2] = {-1, -1}, number = 0;
    pid_t tracer = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;

    if (tracer == 0)
        try_tracing_child(ends[1]);
    if (tracer < 0)
        fail_errno(error, errno, "cannot start a process to try ptrace");
    g_auto(Descriptor) report = ends[0];

    descriptor_close(&ends[1]);
    if (tracer < 0)
        return false;
    bool answered = TEMP_FAILURE_RETRY(read(report, &number, sizeof number)) == sizeof number;

    waitpid(tracer, NULL, 0);
    if (!answered)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "a seccomp filter forbids ptrace");
    if (number == EPERM)
        return fail(error, DBMBPF_ERROR_PERMISSION,
                    "ptrace is forbidden, or another tracer follows dbmbpf's children");
    return !number || fail_errno(error, number, "ptrace fails");
}
