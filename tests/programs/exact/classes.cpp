// Virtual calls, thunks, templates in COMDAT groups, and code that runs before and after main.
#include "../common.h"
#include <cstdio>

struct Shape {
    virtual ~Shape() = default;
    virtual long area() const = 0;
};

struct Named {
    virtual ~Named() = default;
    virtual char initial() const { return '?'; }
};

template <long Sides> struct Polygon : Shape, Named {
    long size;
    explicit Polygon(long size) : size(size) {}
    long area() const override { return Sides * size * size; }
    char initial() const override { return 'a' + (size + Sides) % 26; }
};

struct Table {
    long squares[40];
    NOINLINE Table()
    {
        for (long i = 0; i < opaque(40); i++)
            squares[i] = i * i;
    }
    NOINLINE ~Table() { std::printf("last %ld\n", squares[39]); }
};

static Table early;

NOINLINE static long lazy_square(long n)
{
    static Table late;
    return late.squares[n % 40];
}

NOINLINE static Shape *make_shape(long n)
{
    if (n % 3 == 0)
        return new Polygon<3>(n);
    if (n % 3 == 1)
        return new Polygon<4>(n);
    return new Polygon<6>(n);
}

template <typename Action> NOINLINE static void repeat(long times, Action action)
{
    for (long i = 0; i < times; i++)
        action(i);
}

int main()
{
    long total = 0;
    long (Shape::*volatile measure)() const = &Shape::area;

    repeat(opaque(200), [&](long n) {
        Shape *shape = make_shape(n);
        total += shape->area() + (shape->*measure)() + dynamic_cast<Named &>(*shape).initial();
        total += lazy_square(n) + early.squares[n % 7];
        delete shape;
    });
    std::printf("%ld\n", total);
}
