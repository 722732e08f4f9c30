/* Multiplies two small matrices with OpenBLAS. */
#include <stdio.h>

#define SIZE 37

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *,
            const int *, const double *, const int *, const double *, double *, const int *);

int main(void)
{
    static _Alignas(64) double factor[SIZE * SIZE], product[SIZE * SIZE];
    const int size = SIZE;

    for (int i = 0; i < SIZE * SIZE; i++)
        factor[i] = i % 7;
    dgemm_("N", "T", &size, &size, &size, &(double){1}, factor, &size, factor, &size, &(double){0}, product,
           &size);
    printf("%g\n", product[SIZE]);
    return 0;
}
