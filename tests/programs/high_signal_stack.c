/* A handler with a marker, on a stack above that of the markers that it keeps interrupting. */
#include "common.h"
#include "timer.h"

#include <dbmbpf.h>
#include <signal.h>

#define SIGNALS 2000

static volatile sig_atomic_t signals;

static void handle(int number)
{
    DBMBPF_SCOPE("handler");
    (void)number;
    if (++signals == SIGNALS)
        stop_timer();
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
    start_timer(200);
    while (signals < SIGNALS)
        work();
    return 0;
}
