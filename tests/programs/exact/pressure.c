/* No free register, and flags that are live from one block into the next. */
#include "../common.h"
#include <stdio.h>

typedef unsigned long word;

NOINLINE static word crowded(const word *seeds, long rounds)
{
    word a = seeds[0], b = seeds[1], c = seeds[2], d = seeds[3], e = seeds[4], f = seeds[5], g = seeds[6];
    word h = seeds[7], i = ~a, j = ~b, k = ~c, l = ~d, m = ~e, n = ~f, o = ~g, p = ~h;

    for (long round = 0; round < rounds; round++) {
        for (long step = opaque(3); step > 0; step--) {
            if ((a & 3) < (b & 3))
                c += opaque((long)d), e ^= f, g -= h;
            else if ((a & 3) > (b & 3))
                i += opaque((long)j), k ^= l, m -= n;
            else
                o += opaque((long)p), d ^= c, f -= e;
            if (__builtin_add_overflow(a, g, &a))
                h += opaque((long)i);
            b += k + (m < o), j ^= a >> 3, l += b >> 5, n ^= c >> 7, p += e >> 9;
        }
    }
    return a ^ b ^ c ^ d ^ e ^ f ^ g ^ h ^ i ^ j ^ k ^ l ^ m ^ n ^ o ^ p;
}

NOINLINE static long three_way(long a, long b)
{
    if (a < b)
        return opaque(-1);
    if (a > b)
        return opaque(1) * 2;
    return opaque(0) + a;
}

/* Each choice becomes a branch on the flags of one comparison. */
NOINLINE static double choose(long a, long b, double x, double y)
{
    double first = a < b ? x : y, second = a == b ? y * 2 : x, third = a > b ? x + 1 : y;
    return first * 4 + second * 2 + third;
}

NOINLINE static long differs(double a, double b)
{
    if (a != b)
        return opaque(3);
    return opaque(4) * 2;
}

NOINLINE static word carry_chain(const word *words, long count)
{
    word sum = 0, carry = 0;

    for (long i = 0; i < count; i++)
        sum = __builtin_addcl(sum, words[i], carry, &carry);
    return sum + carry;
}

int main(void)
{
    word seeds[8], total = 0;

    for (long n = 0; n < opaque(60); n++) {
        for (int i = 0; i < 8; i++)
            seeds[i] = (total + n + i) * 0x9e3779b97f4a7c15;
        total += crowded(seeds, n) + three_way(n % 3, n % 5) + carry_chain(seeds, n % 9);
        total += (word)choose(n % 4, n % 3, (double)n, 2.5);
        total += differs(n % 7 ? (double)(n % 2) : __builtin_nan(""), 1);
    }
    printf("%lu\n", total);
    return 0;
}
