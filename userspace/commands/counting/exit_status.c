#include "commands/counting/exit_status.h"

#include <signal.h>
#include <sys/wait.h>

#define EXIT_SIGNAL_BASE 128

/*
 * A shell leaves a loop at Ctrl-C only if its child died of SIGINT, so an exit status would not do for that.
 */
static int pass_on_status(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    if (WTERMSIG(wait_status) == SIGINT) {
        sigset_t interrupt;

        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        raise(SIGINT);
        sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
    }
    return EXIT_SIGNAL_BASE + WTERMSIG(wait_status);
}

int recorded_exit_status(const struct record_result *result, int status)
{
    if (result->start_status)
        return result->start_status;
    return result->wait_status ? pass_on_status(result->wait_status) : status;
}
