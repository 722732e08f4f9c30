/* Prints, for each round, its number of BEGIN and END pairs, and the nanoseconds of CPU time for one. */
#include "../rounds.h"
#include <time.h>

enum {
    PAIRS = 20000
};

void pass_markers(int pairs);

static double nanoseconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int argc, char **argv)
{
    for (long rounds = rounds_wanted(argc, argv); rounds > 0; rounds--) {
        double start = nanoseconds();

        pass_markers(PAIRS);
        printf("%d %f\n", PAIRS, (nanoseconds() - start) / PAIRS);
    }
    return EXIT_SUCCESS;
}
