#include "output/buffers/decimal.h"

void append_integer(GString *text, uint64_t value)
{
    char digits[DECIMAL_MAX_DIGITS];

    g_string_append_len(text, digits, put_decimal(digits, value) - digits);
}

void append_real(GString *text, double value)
{
    g_string_append_printf(text, "%.6f", value);
    while (text->str[text->len - 1] == '0' && text->str[text->len - 2] != '.')
        g_string_truncate(text, text->len - 1);
}
