// Every kind of indirect branch that lands in annotated code or in the runtime.
#include "common.h"
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <dbmbpf.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile long sink;
static std::jmp_buf saved;

NOINLINE static void work()
{
    DBMBPF_BEGIN("work");
    sink = sink + 1;
    DBMBPF_END("work");
}

NOINLINE static long by_table(long choice)
{
    switch (choice) {
    case 0:
        return opaque(3);
    case 1:
        work();
        return 4;
    case 2:
        return opaque(5) * 3;
    case 3:
        sink = 9;
        return 1;
    default:
        return sink;
    }
}

NOINLINE static long by_constant_labels(long rounds)
{
    static const void *const labels[] = {&&done, &&again};

again:
    work();
    goto *labels[--rounds > 0];
done:
    return rounds;
}

// Its labels are in memory that may change, and every register that a call may clobber is taken at the jumps.
NOINLINE static long by_any_labels(long rounds)
{
    const void *volatile labels[] = {&&done, &&even, &&odd};
    long a = 1, b = 2, c = 3, d = 4, e = 5;
    register long f __asm__("r8") = 6, g __asm__("r9") = 7, h __asm__("r10") = 8, i __asm__("r11") = 9;
#define IN_REGISTERS "+a"(a), "+c"(b), "+d"(c), "+S"(d), "+D"(e), "+r"(f), "+r"(g), "+r"(h), "+r"(i)

    goto *labels[1];
even:
    __asm__ volatile("add %1, %0; add %3, %2; add %5, %4; add %7, %6" : IN_REGISTERS);
    goto *labels[--rounds ? 2 : 0];
odd:
    __asm__ volatile("add %2, %1; add %4, %3; add %6, %5; add %8, %7" : IN_REGISTERS);
    goto *labels[--rounds ? 1 : 0];
done:
    __asm__ volatile("" : IN_REGISTERS);
    return a + b + c + d + e + f + g + h + i;
}

NOINLINE static long by_few_labels(long rounds)
{
    const void *volatile labels[] = {&&done, &&again};

again:
    sink = rounds;
    goto *labels[--rounds > 0];
done:
    return rounds;
}

NOINLINE static void fail()
{
    throw 1;
}

static void (*volatile to_work)() = work;
static long (*volatile to_syscall)(long, ...) = syscall;
static int (*volatile to_prctl)(int, ...) = prctl;

int main(int count, char **)
{
    long total = 0;

    if (count > 1)
        std::raise(SIGSTOP);
    for (long choice = 0; choice < opaque(5); choice++)
        total += by_table(choice);
    total += by_constant_labels(opaque(3)) + by_any_labels(opaque(9)) + by_few_labels(opaque(3));
    to_work();
    to_syscall(SYS_getpid);
    to_prctl(PR_GET_DUMPABLE);
    while (setjmp(saved) < 2)
        std::longjmp(saved, 2);
    try {
        fail();
    } catch (int) {
        work();
    }
    std::printf("%ld\n", total);
    std::fflush(stdout);
    _exit(0);
}
