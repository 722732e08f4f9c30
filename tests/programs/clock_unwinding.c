/* Unwinds the stack after every instruction, from a handler that was compiled without dbmbpf (-DPLAIN). */
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <unwind.h>

long work(int depth);

#ifdef PLAIN
static uintptr_t bottom;
static volatile long steps, failures;

static _Unwind_Reason_Code look_for_bottom(struct _Unwind_Context *context, void *found)
{
    *(bool *)found |= _Unwind_GetIP(context) == bottom;
    return _URC_NO_REASON;
}

static void unwind(int signal)
{
    bool found = false;

    _Unwind_Backtrace(look_for_bottom, &found);
    steps++;
    failures += !found;
}

int main(void)
{
    bottom = (uintptr_t)__builtin_return_address(0);
    signal(SIGTRAP, unwind);
    work(1);
    __asm__ volatile("pushf; orq $256, (%rsp); popf");
    work(6);
    __asm__ volatile("pushf; andq $~256, (%rsp); popf");
    printf("%ld of %ld\n", failures, steps);
}
#else
static volatile long value;
static long (*volatile again)(int) = work;

long work(int depth)
{
    long sum = value;

    for (int i = 0; i < depth; i += 3)
        sum += again(depth - 1) * value;
    return sum;
}
#endif
