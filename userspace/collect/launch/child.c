#include "collect/launch/child.h"

#include "collect/system/descriptor.h"

#include <fcntl.h>
#include <sys/wait.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

/*
 * g_spawn would reset the signals' dispositions. The pipe `report` gets errno if the command cannot be run.
 */
static _Noreturn void become_command(const struct child_setup *setup, const struct sigaction *on_child,
                                     int report)
{
    sigaction(SIGCHLD, on_child, NULL);
    setrlimit(RLIMIT_NOFILE, &setup->open_files);
    if (sudo_user_become(setup->sudo_user)) {
        sigprocmask(SIG_SETMASK, &setup->mask, NULL);
        execvpe(setup->arguments[0], setup->arguments, setup->environment);
    }
    (void)!write(report, &errno, sizeof(errno));
    _exit(EXIT_CANNOT_RUN);
}

pid_t child_start(const struct child_setup *setup, int *status, GError **error)
{
    struct sigaction on_child;
    int report[2] = {-1, -1};

    /* If SIGCHLD is ignored, the kernel throws the command's exit status away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);
    pid_t child = pipe2(report, O_CLOEXEC) == 0 ? fork() : -1;
    if (child == 0)
        become_command(setup, &on_child, report[1]);

    int number = errno;
    descriptor_close(&report[1]);
    bool started = child > 0 && read(report[0], &number, sizeof(number)) != sizeof(number);
    descriptor_close(&report[0]);
    if (started)
        return child;
    if (child > 0)
        waitpid(child, NULL, 0);
    *status = number == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    fail(error, DBMBPF_ERROR_SYSTEM, "cannot run %s: %s; check its %s", setup->arguments[0],
         g_strerror(number), number == ENOENT ? "name and PATH" : "permissions and format");
    return -1;
}

void child_forward(pid_t child, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    /* A terminal signals the whole group, except that only the session's leader hears it hang up. */
    bool from_terminal = signal->ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT ||
                                                           (number == SIGHUP && getsid(0) != getpid()));

    if (number != SIGCHLD && (pid_t)signal->ssi_pid != child &&
        !(from_terminal && getpgid(child) == getpgrp()))
        kill(child, number);
}
