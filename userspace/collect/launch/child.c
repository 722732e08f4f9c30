#include "collect/launch/child.h"

#include "collect/system/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define SIGNAL_CHECK_MS 10

/*
 * g_spawn would reset the signals' dispositions. The socket `report` gets errno if the command cannot be run.
 */
static _Noreturn void become_command(const struct child_setup *setup, const struct sigaction *on_child,
                                     int report)
{
    sigaction(SIGCHLD, on_child, NULL);
    /* The collector sends a byte once it is the tracer. */
    if (setup->exec_tracer && (read(report, &(char){0}, 1) != 1 || fcntl(setup->dispatcher, F_SETFD, 0) != 0))
        _exit(EXIT_CANNOT_RUN);
    setrlimit(RLIMIT_NOFILE, &setup->open_files);
    if (sudo_user_become(setup->sudo_user)) {
        sigprocmask(SIG_SETMASK, &setup->mask, NULL);
        execvpe(setup->arguments[0], setup->arguments, setup->environment);
    }
    (void)!write(report, &errno, sizeof(errno));
    _exit(EXIT_CANNOT_RUN);
}

/* Until its exec is over, a traced child stops for each signal, and has to be sent on. */
static bool trace_until_exec(struct exec_tracer *tracer, pid_t child, int report, GError **error)
{
    if (!exec_tracer_follow_command(tracer, child, error))
        return false;
    send(report, "", 1, MSG_NOSIGNAL);
    while (poll(&(struct pollfd){.fd = report, .events = POLLIN}, 1, SIGNAL_CHECK_MS) != 1)
        exec_tracer_update(tracer);
    return true;
}

pid_t child_start(const struct child_setup *setup, int *status, GError **error)
{
    struct sigaction on_child;
    int report[2] = {-1, -1};

    /* If SIGCHLD is ignored, the kernel throws the command's exit status away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, report) == 0 ? fork() : -1;
    if (child == 0) {
        close(report[0]);
        become_command(setup, &on_child, report[1]);
    }

    int number = errno;
    descriptor_close(&report[1]);
    if (child > 0 && setup->exec_tracer && !trace_until_exec(setup->exec_tracer, child, report[0], error)) {
        descriptor_close(&report[0]);
        waitpid(child, NULL, 0);
        g_prefix_error(error, "cannot count all modules of %s: ", setup->arguments[0]);
        return -1;
    }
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
