#include "common.h"
#include "zray.h"

#define COUNT 1000
#define COPYING 7

static double from[COUNT], to[COUNT];

NOINLINE static void scale(volatile double *destination, const volatile double *source)
{
    ZRAY_BEGIN(15);
    for (int i = 0; i < COUNT; i++)
        destination[i] = source[i] * 3;
    ZRAY_END(15);
}

int main(void)
{
    escape(from);
    scale(to, from);
    ZRAY_BEGIN(COPYING);
    __builtin_memcpy(from, to, (unsigned long)opaque(sizeof to));
    ZRAY_END(COPYING);
    escape(from);
    return 0;
}
