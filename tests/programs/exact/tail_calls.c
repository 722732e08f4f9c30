/* Direct, indirect, conditional (at -Os), mutual and forced tail calls, and one into the C library. */
#include "../common.h"
#include <stdio.h>
#include <string.h>

typedef long step_function(long n, long sum);

NOINLINE static long halve(long n)
{
    return opaque(n) / 2;
}

NOINLINE static long triple(long n)
{
    return opaque(n) * 3;
}

NOINLINE long choose(long n)
{
    return n & 1 ? triple(n) : halve(n);
}

NOINLINE long only_if_large(long n)
{
    return n > 20 ? halve(n) : n;
}

NOINLINE long through_pointer(long (*function)(long), long n)
{
    return function(n + 1);
}

NOINLINE size_t into_library(const char *text, long skip)
{
    return strlen(text + skip);
}

static step_function pong;

NOINLINE static long ping(long n, long sum)
{
    if (n == 0)
        return sum;
    __attribute__((musttail)) return pong(n - 1, sum + n);
}

NOINLINE static long pong(long n, long sum)
{
    static step_function *volatile next = ping;

    if (n == 0)
        return -sum;
    __attribute__((musttail)) return next(n - 1, sum ^ n);
}

int main(void)
{
    long total = 0;

    for (long n = 0; n < opaque(100); n++) {
        total += choose(n) + only_if_large(n) + through_pointer(n % 3 ? choose : halve, n);
        total += ping(n, 0) + (long)into_library("a tail call", n % 8);
    }
    /* Would overflow the stack if these were no longer tail calls. */
    printf("%ld %ld\n", total, ping(opaque(1200000), 0));
    return 0;
}
