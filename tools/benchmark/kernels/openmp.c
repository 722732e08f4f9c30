/* Counts the ways to place queens on a board, with the threads of a team in the same code all the time. */
#include "../rounds.h"

enum {
    SIZE = 13,
    ALL = (1 << SIZE) - 1,
    OPENINGS = SIZE * SIZE
};

static unsigned ways(unsigned columns, unsigned left, unsigned right)
{
    unsigned found = columns == ALL;

    for (unsigned open = ALL & ~(columns | left | right); open; open &= open - 1) {
        unsigned queen = open & -open;

        found += ways(columns | queen, (left | queen) << 1, (right | queen) >> 1);
    }
    return found;
}

static unsigned ways_after(unsigned first, unsigned second)
{
    if (second & (first | first << 1 | first >> 1))
        return 0;
    return ways(first | second, first << 2 | second << 1, first >> 2 | second >> 1);
}

int main(int argc, char **argv)
{
    static unsigned found[OPENINGS];

    for (long rounds = rounds_wanted(argc, argv); rounds > 0; rounds--) {
        unsigned total = 0;

        /* A static schedule and no reduction, so that every run executes the same instructions. */
#pragma omp parallel for schedule(static)
        for (int opening = 0; opening < OPENINGS; opening++)
            found[opening] = ways_after(1U << opening / SIZE, 1U << opening % SIZE);
        for (int opening = 0; opening < OPENINGS; opening++)
            total += found[opening];
        printf("%u\n", total);
    }
    return EXIT_SUCCESS;
}
