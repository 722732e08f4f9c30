/* A little of all that compilers and C libraries do. It is short, since it is run a step at a time. */
#include "../common.h"
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static jmp_buf way_back;
static __thread long total;

static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

NOINLINE static long choose(long value)
{
    switch (value % 8) {
    case 0:
        return value * 3;
    case 1:
        total += value;
        __attribute__((fallthrough));
    case 2:
        return total ^ value;
    case 3:
        return opaque(value) / 3;
    case 4:
        return (long)((double)value * 1.5);
    case 6:
        return choose(value / 4 + 1);
    default:
        return -value;
    }
}

NOINLINE static void descend(int depth)
{
    if (opaque(depth) == 0)
        longjmp(way_back, 1);
    if (depth > 0)
        descend(depth - 1);
    total++;
}

/* The longest copy is one for which glibc uses `rep`. */
NOINLINE static void copy(void)
{
    static char from[2600], to[sizeof from];

    for (size_t size = 1; size < sizeof from; size *= 7) {
        memset(from, 'a', opaque((long)size));
        memcpy(to, from, opaque((long)size));
        total += (long)strlen(to);
    }
}

int main(void)
{
    int *numbers = malloc(12 * sizeof *numbers);
    unsigned state = 1;

    for (int i = 0; i < 12; i++)
        numbers[i] = (int)(next_random(&state) % 100);
    qsort(numbers, 12, sizeof *numbers, compare);
    for (int i = 0; i < 12; i++)
        total += choose(numbers[i] + i);
    free(numbers);
    if (!setjmp(way_back))
        descend(5);
    copy();
    /* This goes to the vDSO, and unlike a reading of the clock it never has to try again. */
    clock_getres(CLOCK_MONOTONIC, &(struct timespec){0});
    printf("%ld\n", total);
    return 3;
}
