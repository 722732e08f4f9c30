/* A service whose inner loop runs for good. It answers SIGUSR1 with the address that its work was called
 * from. */
#include "common.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

extern const char __executable_start[];

static volatile sig_atomic_t asked, reload;

static void ask(int number)
{
    (void)number;
    asked = 2;
}

/* It waits a round, so that the loop has passed its check since the question. */
NOINLINE static void work(void)
{
    if (asked && --asked == 0)
        dprintf(STDOUT_FILENO, "%td\n", (const char *)__builtin_return_address(0) - __executable_start);
}

int main(void)
{
    signal(SIGUSR1, ask);
    for (;;) {
        reload = 0;
        dprintf(STDOUT_FILENO, "loaded\n");
        do
            work();
        while (!reload);
    }
}
