/* Straight-line inline assembly: several instructions, memory operands, flag outputs, pushes and nops. */
#include "../common.h"
#include <stdio.h>

static unsigned long cell = 5;

NOINLINE static unsigned long several(unsigned long value)
{
    __asm__("rolq $7, %0\n\t"
            "nop\n\t"
            "addq %1, %0\n\t"
            "xorq %0, %1"
            : "+r"(value), "+m"(cell)
            :
            : "cc");
    return value;
}

NOINLINE static long flag_output(unsigned long a, unsigned long b)
{
    int carry;

    __asm__("addq %2, %0" : "+r"(a), "=@ccc"(carry) : "r"(b));
    if (carry)
        return opaque(1);
    return (long)(a % 5);
}

NOINLINE static long through_stack(long value)
{
    __asm__("leaq -128(%%rsp), %%rsp\n\t"
            "pushq %0\n\t"
            "incq (%%rsp)\n\t"
            "popq %0\n\t"
            "leaq 128(%%rsp), %%rsp"
            : "+r"(value)
            :
            : "cc");
    return value;
}

NOINLINE static long as_bytes(long value)
{
    __asm__(".byte 0x48, 0xff, 0xc0" : "+a"(value) : : "cc"); /* incq %rax */
    return value;
}

int main(void)
{
    unsigned long total = 0;

    for (long n = 0; n < opaque(200); n++)
        total += several(n) + flag_output(total, cell) + through_stack(n) + as_bytes(n);
    printf("%lu\n", total);
    return 0;
}
