/* A threaded interpreter, with label addresses in a table, in a variable, and as differences. */
#include "../common.h"
#include <stdio.h>

enum {
    ADD,
    TRIPLE,
    CALL,
    SKIP,
    LOOP,
    STOP
};

NOINLINE static unsigned long scramble(unsigned long value)
{
    return value ^ value >> 3;
}

NOINLINE static unsigned long run(const unsigned char *start, long rounds)
{
    static const void *const handlers[] = {&&add, &&triple, &&call, &&skip, &&loop, &&stop};
    const unsigned char *next = start;
    unsigned long value = 0;

    goto *handlers[*next++];
add:
    value += rounds;
    goto *handlers[*next++];
triple:
    value *= 3;
    goto *handlers[*next++];
call:
    value = scramble(value);
    if (value % 5 == 0)
        goto add;
    goto *handlers[*next++];
skip:
    next += value & 1;
    goto *handlers[*next++];
loop:
    if (--rounds > 0)
        next = start;
    goto *handlers[*next++];
stop:
    return value;
}

NOINLINE static long collatz_steps(long n)
{
    static const int offsets[] = {0, (int)(&&odd - &&even)};
    long steps = 0;

again:
    steps++;
    goto *(n == 1 ? &&done : &&even + offsets[n & 1]);
even:
    n /= 2;
    goto again;
odd:
    n = 3 * n + 1;
    goto again;
done:
    return steps;
}

int main(void)
{
    static unsigned char program[] = {ADD, TRIPLE, SKIP, CALL, ADD, CALL, SKIP, TRIPLE, LOOP, STOP};
    unsigned long total = 0;

    escape(program);
    for (long i = 1; i < opaque(30); i++)
        total += run(program, i) + collatz_steps(i);
    printf("%lu\n", total);
    return 0;
}
