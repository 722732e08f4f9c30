/* Variadic functions, which read %al on entry, and calls that fill every argument register. */
#include "../common.h"
#include <stdarg.h>
#include <stdio.h>

struct pair {
    long whole;
    double part;
};

NOINLINE static double sum_list(const char *kinds, va_list list)
{
    double sum = 0;

    for (; *kinds; kinds++) {
        if (*kinds == 'i')
            sum += va_arg(list, int);
        else if (*kinds == 'd')
            sum += va_arg(list, double);
        else
            sum += va_arg(list, struct pair).part;
    }
    return sum;
}

NOINLINE double sum_twice(const char *kinds, ...)
{
    va_list list, copy;

    va_start(list, kinds);
    va_copy(copy, list);
    double sum = sum_list(kinds, list);
    sum += sum_list(kinds, copy);
    va_end(copy);
    va_end(list);
    return sum;
}

NOINLINE double weigh(long a, long b, long c, long d, long e, long f, long g, double s, double t, double u,
                      double v, double w, double x, double y, double z)
{
    return (double)(a + 2 * b + 3 * c + 5 * d + 7 * e + 11 * f + 13 * g) + s - 2 * t + 4 * u - 8 * v +
           16 * w - 32 * x + 64 * y - 128 * z;
}

int main(void)
{
    double total = 0;

    for (int i = 0; i < opaque(50); i++) {
        double x = i / 4.0;

        total += sum_twice("");
        total += sum_twice("iiiiiii", i, 2, 3, 4, 5, 6, 7);
        total += sum_twice("dddddddddi", x, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, i);
        total += sum_twice("pd", (struct pair){i, x}, x);
        total += weigh(i, 1, 2, 3, 4, 5, 6, x, 1, 2, 3, 4, 5, 6, 7);
    }
    printf("%.2f\n", total);
    return 0;
}
