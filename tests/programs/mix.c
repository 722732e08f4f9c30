/* Known numbers of accesses to each kind of memory, and of each kind of operation. */
#include "common.h"
#include <stdlib.h>

typedef float float4 __attribute__((vector_size(16)));

static volatile long global;

NOINLINE long places(volatile long *other)
{
    volatile long stack;
    long sum = 0;

    for (long i = 0; i < opaque(100); i++) {
        stack = 1, stack = 2, stack = 3, stack = 4, stack = 5, stack = 6;
        sum += stack + stack + stack + stack + stack;
        *other = 1, *other = 2, *other = 3, *other = 4;
        sum += *other + *other + *other;
        global = 1, global = 2;
        sum += global;
    }
    return sum;
}

NOINLINE void kinds(long whole, double real, float4 vector)
{
    __asm__ volatile("imulq %0, %0\n\t"
                     "addsd %1, %1; mulsd %1, %1\n\t"
                     "addps %2, %2; mulps %2, %2; paddd %2, %2\n\t"
                     "cvtsi2sd %0, %1; cvtsd2ss %1, %1; cvtss2sd %1, %1; cvttsd2si %1, %0"
                     : "+r"(whole), "+x"(real), "+x"(vector)
                     :
                     : "cc");
}

int main(void)
{
    long *other = malloc(sizeof *other);

    kinds(places(other), 1, (float4){1, 2, 3, 4});
    free(other);
    return 0;
}
