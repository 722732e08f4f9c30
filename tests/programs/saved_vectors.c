/* A function with no variables of its own still keeps its caller's vector registers below the stack pointer.
 */
#include "common.h"
#include <dbmbpf.h>

__attribute__((regcall)) NOINLINE void leaf(void)
{
    DBMBPF_BEGIN("leaf");
    __asm__ volatile("xorps %%xmm8, %%xmm8" : : : "xmm8");
    DBMBPF_END("leaf");
}

int main(void)
{
    register double kept __asm__("xmm8") = 1.5;

    __asm__ volatile("" : "+x"(kept));
    leaf();
    __asm__ volatile("" : "+x"(kept));
    return kept != 1.5;
}
