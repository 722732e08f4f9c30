/* Frames of every shape: dynamic, over-aligned, huge, set up late, and none but the red zone. */
#include "../common.h"
#include <alloca.h>
#include <stdint.h>
#include <stdio.h>

NOINLINE static long fill_and_sum(volatile long *cells, long count)
{
    long sum = 0;

    for (long i = 0; i < count; i++)
        cells[i] = i;
    for (long i = 0; i < count; i++)
        sum += cells[i];
    return sum;
}

NOINLINE static long growing(long rounds)
{
    long sum = 0;

    for (long count = 1; count <= rounds; count++)
        sum += fill_and_sum(alloca(count * sizeof(long)), count);
    return sum;
}

NOINLINE static long aligned_and_dynamic(long count)
{
    _Alignas(256) long aligned[8];
    long sum = fill_and_sum(aligned, 8) + opaque((long)(uintptr_t)aligned) % 256;

    for (long round = 1; round <= count; round++) {
        long dynamic[round];
        sum += fill_and_sum(dynamic, round) + aligned[round % 8];
    }
    return sum;
}

NOINLINE static long huge(long count)
{
    long cells[40000];
    return fill_and_sum(cells + 39000, count);
}

NOINLINE static long set_up_late(long n)
{
    if (n % 4)
        return n;
    long cells[16];
    return fill_and_sum(cells, n % 16) + n;
}

/* The nested loops give this leaf a point at which to cross between the bodies. */
NOINLINE static long red_zone(long rounds)
{
    volatile long cells[14];

    for (long i = 0; i < 14; i++)
        cells[i] = i;
    for (long round = 0; round < rounds; round++)
        for (long i = 1; i < opaque(14); i++)
            cells[i] += cells[i - 1] & 0xff;
    return cells[13];
}

int main(void)
{
    long total = 0;

    for (long n = 0; n < opaque(24); n++)
        total += growing(n) + aligned_and_dynamic(n) + huge(n) + set_up_late(n) + red_zone(n);
    printf("%ld\n", total);
    return 0;
}
