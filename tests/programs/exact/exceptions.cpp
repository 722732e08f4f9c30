// Throwing through frames with and without clean-ups, rethrowing, and catching in loops.
#include "../common.h"
#include <cstdio>
#include <stdexcept>

static long total;

struct Guard {
    long weight;
    NOINLINE ~Guard() { total += weight; }
};

struct Odd {
    long value;
};

NOINLINE static long thrower(long n)
{
    if (n % 7 == 0)
        throw std::runtime_error("seven");
    if (n % 5 == 0)
        throw Odd{n};
    if (n % 11 == 0)
        throw 11;
    return n;
}

NOINLINE static long bare_frames(long n, long depth)
{
    if (depth == 0)
        return thrower(n);
    long below = bare_frames(n, depth - 1);
    return opaque(below) + depth;
}

NOINLINE static long guarded_frames(long n, long depth)
{
    Guard guard{depth};
    return depth ? guarded_frames(n, depth - 1) + 1 : bare_frames(n, n % 3);
}

NOINLINE static long translate(long n)
{
    try {
        return guarded_frames(n, n % 4);
    } catch (const Odd &odd) {
        if (odd.value % 2)
            throw;
        throw std::logic_error("even");
    }
}

NOINLINE static long sum_until_thrown(long from)
{
    long sum = 0;

    try {
        for (long n = from;; n++)
            for (long k = 0; k < opaque(3); k++)
                sum += thrower(n + k);
    } catch (...) {
        return sum;
    }
}

int main()
{
    for (long n = 1; n < opaque(120); n++) {
        try {
            total += translate(n);
        } catch (const std::exception &error) {
            total += error.what()[0];
        } catch (const Odd &odd) {
            total -= odd.value;
        } catch (...) {
            total ^= 1;
        }
        total += sum_until_thrown(n);
    }
    std::printf("%ld\n", total);
}
