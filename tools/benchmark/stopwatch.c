/*
 * usage: stopwatch CPU[,CPU]... FILE COMMAND...
 * Runs the command on those CPUs, and writes its seconds of CPU time and its peak resident kB to the file.
 */
#define _GNU_SOURCE
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void pin(char *list)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    for (char *cpu = strtok(list, ","); cpu; cpu = strtok(NULL, ","))
        CPU_SET(strtoul(cpu, NULL, 10), &cpus);
    if (sched_setaffinity(0, sizeof cpus, &cpus))
        err(EXIT_FAILURE, "sched_setaffinity");
}

int main(int argc, char **argv)
{
    struct rusage usage;
    int status;

    if (argc < 4)
        errx(EXIT_FAILURE, "usage: stopwatch CPU[,CPU]... FILE COMMAND...");
    pin(argv[1]);

    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execvp(argv[3], argv + 3);
    }
    if (child <= 0 || wait4(child, &status, 0, &usage) < 0)
        err(EXIT_FAILURE, "%s", argv[3]);
    if (status)
        errx(EXIT_FAILURE, "%s ended with wait status %#x", argv[3], status);

    double seconds = seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime);
    FILE *file = fopen(argv[2], "w");
    if (!file || fprintf(file, "%.6f %ld\n", seconds, usage.ru_maxrss) < 0 || fclose(file))
        err(EXIT_FAILURE, "%s", argv[2]);
    return EXIT_SUCCESS;
}
