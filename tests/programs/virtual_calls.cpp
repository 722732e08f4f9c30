// One virtual call with three targets, taken in runs of two.
#include "common.h"

struct Shape {
    virtual long corners() const = 0;
};

template <long Count> struct Polygon : Shape {
    long corners() const override { return Count; }
};

extern "C" NOINLINE long ask(const Shape *shape)
{
    return shape->corners() + 1;
}

int main()
{
    Polygon<3> triangle;
    Polygon<4> square;
    Polygon<5> pentagon;
    const Shape *shapes[] = {&triangle, &square, &pentagon};
    long sum = 0;

    for (long i = 0; i < opaque(60); i++)
        sum += ask(shapes[i / 2 % 3]);
    return sum != 300;
}
