/*
 * Each function makes one masked access, and touches no other memory than its return address. main calls each
 * with every mask in turn, and prints for each: its name, loads, stores, bytes read and bytes written.
 */
#include "common.h"
#include <immintrin.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __AVX2__

static const uint64_t masks[] = {0,     ~0UL, 1, 0x8000000000008080, 0xf0f0f0f0f0f0f0f2, 0x123456789abcdef5,
                                 0xff00};
static _Alignas(64) char memory[256];

enum kind {
    LOAD,
    STORE,
    GATHER,
    SCATTER,
};

/* With more lanes than elements, it is a broadcast. */
static void expect(const char *name, enum kind kind, int lanes, int elements, int bytes, uint64_t forced)
{
    long calls = sizeof masks / sizeof *masks, touched = 0;

    for (int i = 0; i < calls; i++) {
        uint64_t used = 0;

        for (int lane = 0; lane < lanes; lane++)
            used |= ((masks[i] | forced) >> lane & 1) << lane % elements;
        touched += __builtin_popcountl(used);
    }
    long accesses = kind == GATHER || kind == SCATTER ? touched : calls;
    long reads = kind == LOAD || kind == GATHER;

    printf("%s %ld %ld %ld %ld\n", name, reads * accesses, !reads * accesses, reads * touched * bytes,
           !reads * touched * bytes);
}

/* A vector whose elements of so many bytes have the mask's bits as their signs. */
static __m256i spread(uint64_t mask, int bytes)
{
    _Alignas(32) unsigned char vector[32];

    for (int i = 0; i < 32; i++)
        vector[i] = i % bytes == bytes - 1 ? (mask >> i / bytes & 1) << 7 | 1 : 0xff;
    return _mm256_load_si256((const __m256i *)vector);
}

#define KEEP(value) __asm__ volatile("" : : "v"(value))
#define LOW(vector) _mm256_castsi256_si128(vector)
#define ZERO _mm256_setzero_si256()
#define ALL ~0UL

/* name, kind, lanes, elements, bytes of each, lanes that are always on, the access with `v` or `k` as mask */
#define AVX2_CASES(X)                                                                                        \
    X(load_ps, LOAD, 8, 8, 4, 0, KEEP(_mm256_maskload_ps(p, v)))                                             \
    X(load_pd, LOAD, 2, 2, 8, 0, KEEP(_mm_maskload_pd(p, LOW(v))))                                           \
    X(load_q, LOAD, 4, 4, 8, 0, KEEP(_mm256_maskload_epi64(p, v)))                                           \
    X(store_d, STORE, 4, 4, 4, 0, _mm_maskstore_epi32(p, LOW(v), LOW(v)))                                    \
    X(store_pd, STORE, 4, 4, 8, 0, _mm256_maskstore_pd(p, v, (__m256d)v))                                    \
    X(store_bytes, STORE, 16, 16, 1, 0, _mm_maskmoveu_si128(LOW(ZERO), LOW(v), p))                           \
    X(gather_dd, GATHER, 8, 8, 4, 0, KEEP(_mm256_mask_i32gather_epi32(ZERO, p, ZERO, v, 4)))                 \
    X(gather_dq, GATHER, 4, 4, 8, 0, KEEP(_mm256_mask_i32gather_epi64(ZERO, p, LOW(ZERO), v, 4)))            \
    X(gather_qd, GATHER, 2, 2, 4, 0, KEEP(_mm_mask_i64gather_epi32(LOW(ZERO), p, LOW(ZERO), LOW(v), 4)))     \
    X(gather_qps, GATHER, 4, 4, 4, 0,                                                                        \
      KEEP(_mm256_mask_i64gather_ps((__m128)LOW(ZERO), p, ZERO, (__m128)LOW(v), 4)))                         \
    X(gather_all, GATHER, 4, 4, 8, ALL, KEEP(_mm256_i32gather_pd(p, LOW(ZERO), 8)))

#ifdef __AVX512VL__
#define WIDE _mm512_zextsi256_si512(v)
#define NONE _mm512_setzero_si512()
#define AVX512_CASES(X)                                                                                      \
    X(k_load_bytes, LOAD, 64, 64, 1, 0, KEEP(_mm512_maskz_loadu_epi8(k, p)))                                 \
    X(k_load_scalar, LOAD, 1, 1, 8, 0, KEEP(_mm_maskz_load_sd(k, p)))                                        \
    X(k_store_words, STORE, 32, 32, 2, 0, _mm512_mask_storeu_epi16(p, k, WIDE))                              \
    X(k_store_pd, STORE, 2, 2, 8, 0, _mm_mask_storeu_pd(p, k, (__m128d)LOW(v)))                              \
    X(k_narrow, STORE, 8, 8, 1, 0, _mm512_mask_cvtepi64_storeu_epi8(p, k, WIDE))                             \
    X(k_widen, LOAD, 16, 16, 1, 0, KEEP(_mm512_maskz_cvtepu8_epi32(k, *(__m128i *)p)))                       \
    X(k_compress, STORE, 16, 16, 4, 0, _mm512_mask_compressstoreu_epi32(p, k, WIDE))                         \
    X(k_expand, LOAD, 4, 4, 8, 0, KEEP(_mm256_maskz_expandloadu_pd(k, p)))                                   \
    X(k_add, LOAD, 16, 16, 4, 0, KEEP(_mm512_maskz_add_ps(k, (__m512)WIDE, *(__m512 *)p)))                   \
    X(k_add_one, LOAD, 8, 1, 8, 0, KEEP(_mm512_maskz_add_epi64(k, WIDE, _mm512_set1_epi64(*(long *)p))))     \
    X(k_broadcast, LOAD, 64, 1, 1, 0, KEEP(_mm512_maskz_set1_epi8(k, *(char *)p)))                           \
    X(k_broadcast_four, LOAD, 16, 4, 4, 0, KEEP(_mm512_maskz_broadcast_f32x4(k, *(__m128 *)p)))              \
    X(k_permute, LOAD, 16, 16, 4, ALL, KEEP(_mm512_maskz_permutexvar_epi32(k, WIDE, *(__m512i *)p)))         \
    X(k_gather, GATHER, 16, 16, 4, 0, KEEP(_mm512_mask_i32gather_epi32(NONE, k, NONE, p, 4)))                \
    X(k_gather_two, GATHER, 2, 2, 4, 0, KEEP(_mm_mmask_i64gather_epi32(LOW(ZERO), k, LOW(ZERO), p, 4)))      \
    X(k_scatter, SCATTER, 8, 8, 8, 0, _mm512_mask_i64scatter_epi64(p, k, NONE, WIDE, 8))                     \
    X(k_scatter_all, SCATTER, 16, 16, 4, ALL, _mm512_i32scatter_epi32(p, NONE, WIDE, 4))
#else
#define AVX512_CASES(X)
#endif

#define DEFINE(name, kind, lanes, elements, bytes, forced, access)                                           \
    NOINLINE void name(void *p, __m256i v, uint64_t k)                                                       \
    {                                                                                                        \
        (void)v, (void)k;                                                                                    \
        access;                                                                                              \
    }
AVX2_CASES(DEFINE)
AVX512_CASES(DEFINE)

#define RUN(name, kind, lanes, elements, bytes, forced, access)                                              \
    for (size_t i = 0; i < sizeof masks / sizeof *masks; i++)                                                \
        name((void *)opaque((long)memory), spread(masks[i], bytes), masks[i]);                               \
    expect(#name, kind, lanes, elements, bytes, forced);

int main(void)
{
    AVX2_CASES(RUN)
    AVX512_CASES(RUN)
    return 0;
}

#endif
