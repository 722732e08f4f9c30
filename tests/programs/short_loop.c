/*
 * `program START END` polls in a short loop until a timer's signals have seen that loop cross between its two
 * bodies a number of times. The twins lie at those offsets in the module. Prints its rounds and its stores.
 */
#define _GNU_SOURCE
#include "common.h"
#include "timer.h"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    CROSSINGS = 20,
    LEAST_STORES_BETWEEN = 10000 /* so that both bodies do real work, however seldom the program runs */
};

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

static volatile sig_atomic_t crossings;
static volatile long stores;
static long twins_start, twins_end;

static void on_timer(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info,
                     void *context)
{
    static int was_in_twin;
    static long stores_at_crossing;
    long place = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] - (long)__ehdr_start;
    int is_in_twin = place >= twins_start && place < twins_end;

    if (is_in_twin != was_in_twin && stores - stores_at_crossing >= LEAST_STORES_BETWEEN) {
        was_in_twin = is_in_twin;
        stores_at_crossing = stores;
        crossings++;
    }
}

NOINLINE long spin(void)
{
    long rounds = 0;

    for (long stored = 0; crossings < CROSSINGS; rounds++) {
        if (rounds & 4)
            stores = ++stored;
    }
    return rounds;
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    twins_start = strtol(words[1], NULL, 10);
    twins_end = strtol(words[2], NULL, 10);
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO}, NULL);
    start_timer(1000);
    long rounds = spin();

    stop_timer();
    printf("%ld %ld\n", rounds, stores);
    return 0;
}
