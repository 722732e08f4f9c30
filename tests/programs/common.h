/* What the test programs share. */
#pragma once

#define NOINLINE __attribute__((noinline))

/* Hides a value from the optimiser, so that the work on it is really done. */
static inline long opaque(long value)
{
    __asm__ volatile("" : "+r"(value));
    return value;
}

/* Makes the optimiser assume that something reads and writes the object. */
static inline void escape(const volatile void *object)
{
    __asm__ volatile("" : : "r"(object) : "memory");
}

static inline unsigned next_random(unsigned *state)
{
    *state = *state * 1664525 + 1013904223;
    return *state >> 8;
}
