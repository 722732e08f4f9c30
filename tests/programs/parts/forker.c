/* A thread that forks all the time. The program ends if one of its children does not end well. */
#include "../puppet.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_long forks;

static void *fork_for_good(__attribute__((unused)) void *nothing)
{
    for (;; forks++) {
        int status = 0;
        pid_t child = fork();

        if (child == 0)
            _exit(0);
        REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    }
}

long perform_more(const char *command, __attribute__((unused)) const char *text, long number)
{
    pthread_t thread;

    if (is(command, "start-forker"))
        return pthread_create(&thread, NULL, fork_for_good, NULL);
    for (long seen = forks; forks < seen + number;)
        usleep(1000);
    return 0;
}
