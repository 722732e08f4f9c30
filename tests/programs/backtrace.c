/* Stops three calls deep until a debugger has looked, or its input closes. */
#include "common.h"
#include <stdio.h>
#include <sys/prctl.h>

NOINLINE static long innermost(long depth)
{
    puts("waiting");
    fflush(stdout);
    return fgetc(stdin) + depth;
}

NOINLINE static long middle(long depth)
{
    volatile char frame[opaque(100)];

    frame[0] = 1;
    return innermost(depth + 1) + frame[0];
}

NOINLINE static long outermost(long depth)
{
    long sum = 0;

    for (long i = 0; i < opaque(1); i++)
        sum += middle(depth + 1);
    return sum;
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* the debugger is not our parent */
    return outermost(opaque(1)) != EOF + 4;
}
