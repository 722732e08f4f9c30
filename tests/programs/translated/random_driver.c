/*
 * usage: program ROUNDS [SIGNALS]
 *
 * Runs the code of harness/random_code.py, and prints the rounds and a digest of all that it computed. With
 * SIGNALS, it goes on under a fast timer until it has had that many.
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#define CELLS 32

uint64_t cells[CELLS], digest, allowance, target;
static volatile long signals;

void random_round(void);

/* The timer is set anew in each round, so the program gets on however slow the handler is. */
static volatile sig_atomic_t is_timer_set;

static void note_signal(void)
{
    signals++;
    is_timer_set = 0;
}

/* An indirect call makes the twin overwrite the registers that it saved for the interrupted code. */
static void handle(int number)
{
    static void (*volatile const note)(void) = note_signal;

    (void)number;
    note();
}

static void set_timer(long round)
{
    is_timer_set = 1;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 5 + round % 16}, NULL);
}

int main(int argc, char **argv)
{
    long rounds = strtol(argv[1], NULL, 10), wanted = argc > 2 ? strtol(argv[2], NULL, 10) : 0, round = 0;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle}, NULL);
    for (; round < rounds || signals < wanted; round++) {
        if (wanted && !is_timer_set)
            set_timer(round);
        for (int i = 0; i < CELLS; i++)
            cells[i] = digest = (digest ^ digest >> 29 ^ cells[i]) * 0x9e3779b97f4a7c15 + 1;
        allowance = 6;
        random_round();
    }
    printf("%ld %lx\n", round, digest);
    return 0;
}
