/* rep instructions, the compiler's own and written out, with lengths from 0 up. */
#include "../common.h"
#include <stdio.h>

struct large {
    long cells[50];
};

static char source[4096], target[4096];

NOINLINE long by_value(struct large large, long index)
{
    escape(&large);
    return large.cells[index];
}

NOINLINE static void copy_bytes(void *to, const void *from, unsigned long count)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
}

NOINLINE static void fill_words(void *to, unsigned long count)
{
    __asm__ volatile("rep stosq" : "+D"(to), "+c"(count) : "a"(0x0102030405060708) : "memory");
}

int main(void)
{
    static struct large large = {{1, 2, 3}};
    long total = 0;

    for (long n = 0; n < opaque(100); n++) {
        fill_words(source, n * 5);
        copy_bytes(target, source, n % 10 * 37);
        total += by_value(large, n % 50) + target[n];
    }
    printf("%ld\n", total);
    return 0;
}
