/* What the benchmark's own programs share. Each takes the number of rounds as its argument. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

static inline long rounds_wanted(int argc, char **argv)
{
    long rounds = argc == 2 ? strtol(argv[1], NULL, 10) : 0;

    if (rounds < 1) {
        fprintf(stderr, "usage: %s ROUNDS\n", argv[0]);
        exit(EXIT_FAILURE);
    }
    return rounds;
}

static inline unsigned random_below(unsigned limit)
{
    static unsigned long state = 1;

    state = state * 6364136223846793005UL + 1442695040888963407UL;
    return (unsigned)(state >> 33) % limit;
}
