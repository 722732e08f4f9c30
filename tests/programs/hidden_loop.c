/* A loop that the compiler cannot see. */
#include "common.h"

NOINLINE long count_down(long from)
{
    __asm__ volatile("1: decq %0\n\tjnz 1b" : "+r"(from) : : "cc");
    return from;
}

int main(void)
{
    return (int)count_down(1000);
}
