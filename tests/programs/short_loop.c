/* A short loop that polls. Prints its rounds, its stores, and where each of a timer's signals found it. */
#define _GNU_SOURCE
#include "common.h"
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>

enum {
    SIGNALS = 1000
};

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

static volatile sig_atomic_t signals;
static volatile long stores;
static long places[SIGNALS];

static void on_timer(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info,
                     void *context)
{
    if (signals < SIGNALS)
        places[signals++] = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] - (long)__ehdr_start;
}

NOINLINE long spin(void)
{
    long rounds = 0;

    for (long stored = 0; signals < SIGNALS; rounds++) {
        if (rounds & 4)
            stores = ++stored;
    }
    return rounds;
}

int main(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    long rounds = spin();

    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%ld %ld\n", rounds, stores);
    for (int i = 0; i < SIGNALS; i++)
        printf("%ld\n", places[i]);
    return 0;
}
