// An exception that runs a destructor, is caught, and is thrown again.
#include "../common.h"
#include <cstdio>

namespace
{

int total;

struct Guard {
    ~Guard() { total += 10; }
};

NOINLINE void fail(int depth)
{
    const Guard guard;

    if (opaque(depth) == 0)
        throw 7;
    fail(depth - 1);
}

NOINLINE void pass_on()
{
    try {
        fail(1);
    } catch (...) {
        total++;
        throw;
    }
}

} // namespace

int main()
{
    try {
        pass_on();
    } catch (int number) {
        std::printf("%d\n", total + number);
    }
}
