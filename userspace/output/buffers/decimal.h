/*
 * Numbers as decimal text. Integers do without printf, which would take most of the time of a large output.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

#define DECIMAL_MAX_DIGITS 20

/* Writes the digits at `at`, without a terminator, and returns their end. */
static inline char *put_decimal(char *at, uint64_t number)
{
    char *end = at + 1;

    for (uint64_t rest = number; rest >= 10; rest /= 10)
        end++;
    for (char *digit = end; digit > at; number /= 10)
        *--digit = (char)('0' + number % 10);
    return end;
}

void append_integer(GString *text, uint64_t value);
/* Appends from one to six decimals, and never an exponent. */
void append_real(GString *text, double value);
