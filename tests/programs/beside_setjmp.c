/* A region, inlined into a caller of setjmp, that calls through a pointer. */
#include "spend.h"

#include <dbmbpf.h>
#include <setjmp.h>

static void (*volatile callback)(void) = unit_of_work;

__attribute__((always_inline)) static inline void handle(void)
{
    DBMBPF_SCOPE("handle");
    callback();
    spend(10);
}

int main(void)
{
    static jmp_buf failure;

    if (setjmp(failure))
        return 1;
    handle();
    return setjmp(failure);
}
