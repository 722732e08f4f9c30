/* Calls that never return, and calls that return twice. */
#include "../common.h"
#include <setjmp.h>
#include <stdio.h>

static jmp_buf outer, inner;
static long total;

NOINLINE static void maybe_jump(long n)
{
    if (n % 13 == 0)
        longjmp(outer, 1);
    if (n % 4 == 0)
        longjmp(inner, (int)(n % 3) + 1);
}

NOINLINE static void descend(long n, long depth)
{
    total += depth;
    if (depth)
        descend(n, depth - 1);
    else
        for (long k = 0; k < opaque(2); k++)
            maybe_jump(n + k);
    total ^= opaque(n);
}

NOINLINE static void attempt(long n)
{
    switch (setjmp(inner)) {
    case 0:
        descend(n, n % 5);
        total += 1000;
        break;
    case 1:
        total += 7;
        break;
    default:
        total -= 3;
    }
}

int main(void)
{
    static long n;

    if (setjmp(outer))
        total *= -1;
    while (++n < 300)
        attempt(n);
    printf("%ld\n", total);
    return 0;
}
