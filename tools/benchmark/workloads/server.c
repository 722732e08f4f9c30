/*
 * usage: server [MICROSECONDS]
 * Serves a small request after each such pause; with none it ends at once. Prints the time of its first
 * request, and of its first in a twin.
 */
#include <dbmbpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    long pause_us = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    const void *dormant = NULL;
    volatile unsigned sum = 0;

    if (!pause_us)
        return 0;
    for (int has_told = 0;; usleep(pause_us)) {
        const void *place;
        struct timespec now;

        DBMBPF_SCOPE("request");
        __asm__ volatile("leaq 0(%%rip), %0" : "=r"(place));
        for (unsigned i = 0; i < 1000; i++)
            sum += i;
        if (has_told || place == dormant)
            continue;
        clock_gettime(CLOCK_MONOTONIC, &now);
        printf("%ld.%09ld\n", now.tv_sec, now.tv_nsec);
        fflush(stdout);
        has_told = dormant != NULL;
        dormant = place;
    }
}
