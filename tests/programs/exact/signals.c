/* Handlers that return, nest, run on their own stack, jump out, and re-enter the interrupted function. */
#include "../common.h"
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>

static sigjmp_buf recovery;
static volatile long total;

NOINLINE static void accumulate(long count, int signal_number)
{
    for (long i = 0; i < count; i++) {
        total += i;
        if (signal_number && i % 4 == 1)
            raise(signal_number);
    }
}

static void on_first(int number)
{
    accumulate(number, total % 3 ? 0 : SIGUSR2);
}

static void on_second(int number)
{
    accumulate(number, 0);
}

static void on_hangup(int number)
{
    siglongjmp(recovery, number);
}

static void handle(int number, void (*handler)(int), int flags)
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
    sigaction(number, &action, NULL);
}

int main(void)
{
    static char spare_stack[1 << 17];
    static long round;

    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    handle(SIGUSR1, on_first, 0);
    handle(SIGUSR2, on_second, SA_ONSTACK);
    handle(SIGHUP, on_hangup, 0);

    if (sigsetjmp(recovery, 1))
        total += 100;
    while (++round < 40)
        accumulate(round, round % 6 ? SIGUSR1 : SIGHUP);
    printf("%ld\n", total);
    return 0;
}
