/* A program that does not start in the C library, and may have none. It exits with 42. */
#include "common.h"
#include <dbmbpf.h>
#include <sys/syscall.h>

volatile long sink;

NOINLINE long add_up(long count)
{
    DBMBPF_BEGIN("sum");
    for (long i = 0; i < count; i++)
        sink += 6;
    DBMBPF_END("sum");
    return sink;
}

__attribute__((force_align_arg_pointer)) void start(void)
{
    __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(add_up(opaque(7))));
}
