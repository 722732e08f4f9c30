/* Callers that keep values in registers across a call, by one convention or another. */
#include "common.h"
#include <dbmbpf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef CONVENTION
#define CONVENTION
#endif

volatile long sink;

NOINLINE CONVENTION void nothing(void)
{
    sink = 1;
}

/* A check in the loop, and counters on its branches. */
NOINLINE CONVENTION void polling(void)
{
    while (sink < 5) {
        if (sink & 1)
            sink += 2;
        sink++;
    }
}

NOINLINE CONVENTION void marked(void)
{
    DBMBPF_BEGIN("marked");
    sink = 2;
    DBMBPF_END("marked");
}

NOINLINE CONVENTION static void nested(void)
{
    nothing();
    sink = 3;
}

NOINLINE static double with_varargs(int count, ...)
{
    va_list arguments;
    double sum = 0;

    va_start(arguments, count);
    while (count--)
        sum += va_arg(arguments, double);
    va_end(arguments);
    return sum;
}

/* Stack probes loop in r11. */
NOINLINE static long large_frame(long index)
{
    volatile char bytes[100000];

    bytes[index] = 7;
    return bytes[index];
}

NOINLINE long crowded(long seed)
{
    long a = opaque(seed), b = opaque(a * 3), c = opaque(b + 5), d = opaque(c ^ 77), e = opaque(d * 7);
    long f = opaque(e - a), g = opaque(f + b), h = opaque(g ^ c), i = opaque(h * 5), j = opaque(i + d);
    long k = opaque(j ^ e), l = opaque(k + 9), m = opaque(l * 11), n = opaque(m - f);

    nothing();
    polling();
    marked();
    nested();
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k + 12 * l +
           13 * m + 14 * n;
}

static void (*volatile stop)(int) = exit;

int main(void)
{
    for (long seed = 0; seed < opaque(5); seed++)
        printf("%ld %g %ld\n", crowded(seed), with_varargs(2, 0.5, (double)seed), large_frame(seed));
    stop(0);
    puts("not reached");
    return 1;
}
