/* A thread whose vfork child runs annotated code when it is told to, and so sees a recording start or end. */
#include "../puppet.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static int orders[2], answers[2];

static void tell(const int *pipe_ends, char units)
{
    REQUIRE(write(pipe_ends[1], &units, 1) == 1);
}

static char hear(const int *pipe_ends)
{
    char units = 0;

    REQUIRE(read(pipe_ends[0], &units, 1) == 1);
    return units;
}

/* Spends the units that it is asked for, and returns when that is 0. */
NOINLINE static void serve(void)
{
    tell(answers, 0);
    for (char units; (units = hear(orders)); tell(answers, 0))
        spend(units);
}

static void *vfork_and_serve(__attribute__((unused)) void *nothing)
{
    for (;;) {
        /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork): under test */
        pid_t child = vfork();

        if (child == 0) {
            serve();
            _exit(0);
        }
        /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork, clang-analyzer-unix.Vfork) */
        REQUIRE(waitpid(child, NULL, 0) == child);
        serve();
    }
}

/* After "start" a child serves the requests. Each "next" changes between the thread and a new child. */
long perform_more(const char *command, __attribute__((unused)) const char *text, long number)
{
    pthread_t thread;

    if (is(command, "start"))
        REQUIRE(!pipe(orders) && !pipe(answers) && !pthread_create(&thread, NULL, vfork_and_serve, NULL));
    else
        tell(orders, is(command, "next") ? 0 : (char)number);
    return hear(answers);
}
