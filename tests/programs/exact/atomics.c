/* Locked instructions, fences, and the compare-and-swap loops that the compiler makes. */
#include "../common.h"
#include <stdatomic.h>
#include <stdio.h>

static atomic_long counter;
static atomic_uchar bits;
static _Atomic double real;
static atomic_flag lock = ATOMIC_FLAG_INIT;

NOINLINE static long update(long n)
{
    long seen = atomic_fetch_add(&counter, n), expected = n % 3 ? seen + n : -1;

    while (!atomic_compare_exchange_strong(&counter, &expected, expected / 2))
        seen++;
    seen += atomic_fetch_xor(&bits, (unsigned char)n);
    atomic_fetch_or(&bits, 4);
    atomic_thread_fence(memory_order_seq_cst);
    real += 0.5;
    return seen;
}

NOINLINE static long release(atomic_int *references)
{
    if (atomic_fetch_sub(references, 1) == 1)
        return atomic_exchange(references, 3);
    return 0;
}

int main(void)
{
    atomic_int references = 3;
    long total = 0;

    for (long n = 0; n < opaque(300); n++) {
        total += update(n) + release(&references) + atomic_flag_test_and_set(&lock);
        if (n % 2)
            atomic_flag_clear(&lock);
    }
    printf("%ld %.1f\n", total, (double)real);
    return 0;
}
