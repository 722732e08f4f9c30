/* A handler with a marker, on a stack above that of the markers that it keeps interrupting. */
#include "common.h"

#include <dbmbpf.h>
#include <signal.h>
#include <sys/time.h>

static volatile sig_atomic_t signals;

static void handle(int number)
{
    DBMBPF_SCOPE("handler");
    (void)number;
    signals++;
}

NOINLINE static void work(void)
{
    DBMBPF_SCOPE("work");
}

int main(void)
{
    char stack[1 << 16];

    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, 0);
    while (signals < 2000)
        work();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, 0);
    return 0;
}
