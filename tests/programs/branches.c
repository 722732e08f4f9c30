/* Control transfers whose counts follow from the source. Build it with -Os for a conditional tail call. */
#include <dbmbpf.h>

#define KEEP __attribute__((noinline))

static volatile int sink;

KEEP void leaf(void)
{
    sink++;
}

static void (*volatile pointer)(void) = leaf;

KEEP void tail_call_if(int wanted)
{
    if (wanted)
        leaf();
}

/* Equality of floating-point numbers takes two branches: one for "differs", and one for "unordered". */
KEEP void two_branches(double value)
{
    if (__builtin_expect(value == 1, 1))
        sink++;
    sink++;
}

KEEP void in_assembly(int skip)
{
    __asm__ volatile("test %0, %0; jnz 1f; 1:" : : "r"(skip) : "cc");
}

KEEP void through_pointer(void)
{
    pointer();
    sink++;
}

int main(void)
{
    DBMBPF_BEGIN("outer");
    for (int i = 0; i < 100; i++) {
        tail_call_if(i < 30);
        two_branches(i < 10 ? __builtin_nan("") : i < 35 ? 2 : 1);
        DBMBPF_BEGIN("inner");
        through_pointer();
        DBMBPF_END("inner");
    }
    DBMBPF_END("outer");
    DBMBPF_BEGIN("assembly");
    for (int i = 0; i < 7; i++)
        in_assembly(i);
    DBMBPF_END("assembly");
    return 0;
}
