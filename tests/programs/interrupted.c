/* A timer's signals land anywhere: in counted code, in markers, in the runtime. Prints how many came. */
#include "spend.h"
#include "timer.h"
#include <dbmbpf.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>

enum {
    SIGNALS = 2000
};

static volatile sig_atomic_t signals;

static void on_timer(int number)
{
    spend(number == SIGALRM ? 7 : 0);
    if (++signals == SIGNALS)
        stop_timer();
}

int main(void)
{
    long rounds = 0;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer}, NULL);
    start_timer(100);
    for (; signals < SIGNALS; rounds++) {
        errno = EDOM;
        DBMBPF_BEGIN("round");
        spend(10);
        DBMBPF_END("round");
        if (errno != EDOM)
            return 1;
    }
    printf("%ld %d\n", rounds, signals);
    return 0;
}
