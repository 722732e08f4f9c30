/*
 * Work of a known size. spend(n) makes n indirect calls, and programs that use it make no others, so a
 * report's indirect_call column is known exactly whatever the compiler does with the rest.
 */
#pragma once

#include "common.h"

static inline void unit_of_work(void) {}

NOINLINE __attribute__((unused)) static void spend(long units)
{
    static void (*volatile unit)(void) = unit_of_work;

    for (long i = 0; i < units; i++)
        unit();
    escape(&unit); /* or the last call might become a jump */
}
