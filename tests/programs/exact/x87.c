/* long double, which lives on the x87 register stack across branches. */
#include "../common.h"
#include <complex.h>
#include <stdio.h>

NOINLINE static long double series(long double x, long terms)
{
    long double sum = 0, term = 1;

    for (long i = 1; i <= terms; i++) {
        for (long k = 0; k < opaque(2); k++)
            sum += i & 1 ? term : -term / 2;
        term = term * x / i;
    }
    return sum;
}

NOINLINE static long double complex rotate(long double complex z)
{
    return __builtin_complex(-cimagl(z), creall(z) + 1);
}

/* An unordered comparison takes two branches. */
NOINLINE static int order(long double a, long double b)
{
    if (a == b)
        return (int)opaque(0);
    return a < b ? -1 : (int)opaque(1);
}

int main(void)
{
    long double complex z = 1;
    long total = 0;

    for (long n = 0; n < opaque(40); n++) {
        long double value = series(n / 8.0L, n % 9);

        z = rotate(z);
        total += (long)(value * 16 + 0.3L) + order(n % 4, 2) + order(n % 5 ? n : __builtin_nanl(""), 7);
    }
    printf("%ld %ld\n", total, (long)creall(z));
    return 0;
}
