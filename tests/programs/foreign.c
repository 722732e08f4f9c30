/* A loop in which ticks can fall, outside annotated code. Build this without dbmbpf. */
#include "common.h"

NOINLINE unsigned foreign_work(long rounds)
{
    unsigned state = 1;

    for (long i = 0; i < rounds; i++)
        state = (unsigned)opaque(next_random(&state));
    return state;
}
