/* Loops that vectorise, with remainders; vectors passed in registers; masked and gathering loads. */
#include "../common.h"
#include <stdio.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

enum {
    COUNT = 1003
};

typedef float float4 __attribute__((vector_size(16)));

static float xs[COUNT], ys[COUNT];
static int indices[COUNT];
static unsigned char bytes[COUNT];

NOINLINE static void saxpy(float *restrict y, const float *restrict x, float a, long count)
{
    for (long i = 0; i < count; i++)
        y[i] += a * x[i];
}

NOINLINE static long sum_bytes(const unsigned char *from, long count)
{
    long sum = 0;

    for (long i = 0; i < count; i++)
        sum += from[i];
    return sum;
}

NOINLINE static void clamp(int *restrict to, const float *restrict from, long count)
{
    for (long i = 0; i < count; i++)
        if (from[i] > 40)
            to[i] = (int)from[i] % 512;
}

NOINLINE static float4 blend(float4 a, float4 b, float4 c, float4 d)
{
    __builtin_prefetch(xs);
    return a * b + __builtin_shufflevector(c, d, 0, 5, 2, 7);
}

#ifdef __AVX2__
NOINLINE static __m256 gather(__m256 sum, const int *at)
{
    __m256i where = _mm256_loadu_si256((const __m256i *)at);
    __m256 masked = _mm256_maskload_ps(ys, _mm256_slli_epi32(where, 31));
    return sum + masked + _mm256_i32gather_ps(xs, where, 4);
}
#endif

int main(void)
{
    unsigned state = 3;
    float4 vector = {1, 2, 3, 4};
    double total = 0;

    for (int i = 0; i < COUNT; i++) {
        bytes[i] = next_random(&state);
        xs[i] = bytes[i] % 64;
    }
    for (long count = 0; count <= COUNT; count += opaque(59)) {
        saxpy(ys, xs, 0.5F, count);
        clamp(indices, ys, count);
        vector = blend(vector, (float4){0.5F, 0.25F, 1, 0}, vector, (float4){1, 1, 1, (float)count});
        total += (double)sum_bytes(bytes, count) + ys[count % COUNT] + indices[count % 97] + vector[3];
    }
#ifdef __AVX2__
    __m256 sum = _mm256_setzero_ps();
    for (int i = 0; i + 8 <= COUNT; i += 8)
        sum = gather(sum, indices + i);
    total += sum[0] + sum[7];
#endif
    printf("%.2f\n", total);
    return 0;
}
