/* usage: stopwatch CPU FILE COMMAND...    Runs the command on that CPU and writes its seconds to the file. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    cpu_set_t cpus;
    pid_t child;
    int status;

    if (argc < 4)
        errx(EXIT_FAILURE, "usage: stopwatch CPU FILE COMMAND...");
    CPU_ZERO(&cpus);
    CPU_SET(strtoul(argv[1], NULL, 10), &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus))
        err(EXIT_FAILURE, "CPU %s", argv[1]);

    double start = now();
    errno = posix_spawn(&child, argv[3], NULL, NULL, argv + 3, environ);
    if (errno || waitpid(child, &status, 0) < 0)
        err(EXIT_FAILURE, "%s", argv[3]);
    double seconds = now() - start;
    if (status)
        errx(EXIT_FAILURE, "%s ended with wait status %#x", argv[3], status);

    FILE *file = fopen(argv[2], "w");
    if (!file || fprintf(file, "%.6f\n", seconds) < 0 || fclose(file))
        err(EXIT_FAILURE, "%s", argv[2]);
    return EXIT_SUCCESS;
}
