/* Strict parsing of numbers on the command line: no sign, space or trailing text. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* `what` names the argument in the error, as in "--limit". */
bool number_parse_unsigned(const char *what, const char *text, uint64_t min, uint64_t max, uint64_t *value,
                           GError **error);
/* The same, but it also takes k, M or G for thousands, millions or billions, as in "100M" or "2.5k". */
bool number_parse_scaled(const char *what, const char *text, uint64_t min, uint64_t max, uint64_t *value,
                         GError **error);
/* Positive decimal seconds, such as "5" or "0.25", up to a year. */
bool number_parse_seconds(const char *what, const char *text, uint64_t *nanoseconds, GError **error);

/* -1, 0 or 1, as a function for qsort() must return. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
