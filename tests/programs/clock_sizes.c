/* Blocks whose sizes are known only after the link, and one that is longer than an interval. */
#include <stdio.h>

#define TIMES_4(code) code code code code
#define TIMES_1024(code) TIMES_4(TIMES_4(TIMES_4(TIMES_4(TIMES_4(code)))))

__thread long total;
static volatile long value;

__attribute__((noinline)) static void assembly(void)
{
    __asm__ volatile(".rept 200\n add $1, %%rax\n .endr" ::: "rax", "cc");
}

__attribute__((noinline)) static void thread_local_sum(long amount)
{
    total += amount;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

// NOLINTNEXTLINE(readability-function-size): it is meant to be one long block
__attribute__((noinline)) static void straight(void)
{
    TIMES_1024(value += 3;)
}

int main(void)
{
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 100; i++)
            assembly();
        for (int i = 0; i < 3000; i++)
            thread_local_sum(i);
        straight();
    }
    printf("%ld %ld\n", total, value);
}
