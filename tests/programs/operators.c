/* Its region "mix" runs known operations, in assembly so that the compiler has no say. */
#include <dbmbpf.h>

#define ROUNDS 1000

static volatile int rounds = ROUNDS;

int main(void)
{
    for (int i = 0; i < rounds; i++) {
        DBMBPF_BEGIN("mix");
        __asm__ volatile(
            "mov $7, %%eax; mov $3, %%ecx; neg %%ecx; neg %%ecx; not %%esi; add %%ecx, %%eax;"
            "cltd; idiv %%ecx; imul $5, %%eax, %%edx; lea 8(%%rax), %%rdx; lea 8(%%rax,%%rcx), %%rdx;"
            "shl %%eax; cmovne %%ecx, %%eax; setne %%al; sqrtsd %%xmm0, %%xmm1; mulsd %%xmm0, %%xmm1"
            :
            :
            : "rax", "rcx", "rdx", "rsi", "xmm1", "cc");
        DBMBPF_END("mix");
    }
    return 0;
}
