/* A timer's signals land anywhere: in counted code, in markers, in the runtime. Prints how many came. */
#include "spend.h"
#include <dbmbpf.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

enum {
    SIGNALS = 2000
};

static volatile sig_atomic_t signals;

static void on_timer(int number)
{
    spend(number == SIGALRM ? 7 : 0);
    signals++;
}

int main(void)
{
    long rounds = 0;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    for (; signals < SIGNALS; rounds++) {
        errno = EDOM;
        DBMBPF_BEGIN("round");
        spend(10);
        DBMBPF_END("round");
        if (errno != EDOM)
            return 1;
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    printf("%ld %d\n", rounds, signals);
    return 0;
}
