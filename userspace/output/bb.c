#include "output/bb.h"

#define MAX_DIGITS 20
#define MAX_ENTRY_BYTES (2 * (1 + MAX_DIGITS) + 1)

/* printf would take most of the time. */
static char *put_number(char *next, uint64_t value)
{
    char digits[MAX_DIGITS];
    int count = 0;

    do
        digits[count++] = (char)('0' + value % 10);
    while (value /= 10);
    *next++ = ':';
    while (count)
        *next++ = digits[--count];
    return next;
}

void bb_format(GString *line, const struct interval *interval)
{
    char *next = g_string_set_size(line, 2 + (gsize)interval->entry_count * MAX_ENTRY_BYTES)->str;

    *next++ = 'T';
    for (uint32_t i = 0; i < interval->entry_count; i++) {
        next = put_number(next, interval->entries[i].id);
        next = put_number(next, interval->entries[i].instructions);
        *next++ = ' ';
    }
    *next++ = '\n';
    g_string_truncate(line, (gsize)(next - line->str));
}
