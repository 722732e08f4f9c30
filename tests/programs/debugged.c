/* What test_debuggers.py stops in. It finds lines by the words in their comments. */
#include "common.h"
#include <dbmbpf.h>

volatile long sink;

NOINLINE int leaf(int value) /* head */
{
    sink = value;     /* first */
    return value + 1; /* second */
}

NOINLINE static int hidden(int value)
{
    static int calls;
    int twice = 2 * value;

    sink = ++calls;
    sink = twice; /* static */
    return twice + calls;
}

static inline __attribute__((always_inline)) int inlined(int value)
{
    sink = value; /* inside */
    return value * 3;
}

NOINLINE long many(long a, long b, long c, long unused, long e, long f, long on_stack)
{
    long sum = opaque(a + b);

    escape(&sum);
    if (sink >= 0)
        sink = unused; /* late */
    return leaf((int)(sum + c + e + f + on_stack)) + sum;
}

NOINLINE int looping(int rounds)
{
    int total = 0;

    DBMBPF_BEGIN("loop");
    for (int i = 0; i < rounds; i++) {
        if (opaque(i) & 1)
            total += hidden(i);
        total += leaf(i); /* round */
        total += inlined(i);
    }
    DBMBPF_END("loop");
    return total;
}

int (*volatile to_leaf)(int) = leaf;
long (*volatile to_many)(long, long, long, long, long, long, long) = many;

#ifdef __cplusplus
struct Shape {
    int side;
    NOINLINE virtual int area(int scale)
    {
        sink = scale;
        return side * side * scale;
    }
};

template <typename Number> NOINLINE void fail(Number code)
{
    sink = code;
    throw code;
}

NOINLINE static void with_classes()
{
    Shape shape;
    Shape *volatile some = &shape;

    shape.side = 3;
    sink = some->area(2);
    try {
        fail(5L);
    } catch (long code) {
        sink = code; /* caught */
    }
}
#else
static void with_classes(void) {}
#endif

int main(void)
{
    sink = leaf(10);
    sink = to_leaf(20);                  /* by pointer */
    sink = to_many(1, 2, 3, 4, 5, 6, 7); /* many by pointer */
    sink = many(8, 7, 6, 5, 4, 3, 2);    /* many by name */
    sink = looping((int)opaque(4));      /* loop */
    with_classes();
    return 0;
}
