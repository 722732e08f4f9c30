/* exit from deep inside loops and frames, with handlers, constructors and destructors around it. */
#include "../common.h"
#include <stdio.h>
#include <stdlib.h>

static long total;

NOINLINE static void step(long n)
{
    total += n;
    if (total > 5000)
        exit(7);
}

NOINLINE static void descend(long depth)
{
    for (long i = 0; i < opaque(3); i++) {
        for (long j = 0; j < opaque(4); j++)
            step(i + j);
        if (depth)
            descend(depth - 1);
        total++;
    }
}

static void at_exit(void)
{
    for (long i = 0; i < opaque(17); i++)
        total ^= i;
    printf("handler %ld\n", total);
}

__attribute__((constructor)) static void before_main(void)
{
    for (long i = 0; i < opaque(9); i++)
        step(i);
}

__attribute__((destructor)) static void after_main(void)
{
    printf("destructor %ld\n", total);
}

int main(void)
{
    atexit(at_exit);
    descend(opaque(12));
    puts("not reached");
    return 0;
}
