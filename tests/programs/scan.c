/* A rep instruction that ends on its condition, long before its count runs out. */
#include "common.h"

NOINLINE long find_zero(const char *text)
{
    long left = -1;

    __asm__ volatile("repne scasb" : "+D"(text), "+c"(left) : "a"(0) : "memory", "cc");
    return -2 - left;
}

int main(void)
{
    return find_zero("0123456789012345678901234567890123456789") != 40;
}
