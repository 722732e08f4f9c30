/* Starts the command. It finds its streams, signals and limits as if the shell had started it. */
#pragma once

#include "collect/launch/exec_tracer.h"
#include "collect/system/sudo_user.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

struct child_setup {
    char **arguments;
    char **environment;
    const struct sudo_user *sudo_user;
    sigset_t mask;
    struct rlimit open_files;
    struct exec_tracer *exec_tracer; /* NULL unless it is to be translated */
    int dispatcher;                  /* the file for that */
};

/*
 * Returns the PID. After a failure it returns -1, and `status` gets the exit status that a shell would give.
 */
pid_t child_start(const struct child_setup *setup, int *status, GError **error);
/* Passes on a signal that the collector got, unless the child got it too, or sent it. */
void child_forward(pid_t child, const struct signalfd_siginfo *signal);
