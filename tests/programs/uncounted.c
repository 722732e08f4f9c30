/* Functions that cannot have a twin, between functions that can. */
#include "spend.h"

__attribute__((naked)) long bare(void)
{
    __asm__("movl $42, %eax\n\tret");
}

NOINLINE long leaps(long value)
{
    spend(3);
    __asm__ goto("testq %0, %0\n\tjz %l1" : : "r"(value) : "cc" : zero);
    return 1;
zero:
    return 2;
}

NOINLINE long labelled(long value)
{
    __asm__ volatile("only_once: incq %0" : "+r"(value) : : "cc");
    return value;
}

int main(void)
{
    spend(10);
    return bare() + leaps(opaque(0)) + labelled(opaque(5)) != 50;
}
