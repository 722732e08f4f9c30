#include "output/simpoint/bb.h"

#include "output/buffers/decimal.h"

/* An entry is ":ID:INSTRUCTIONS ". */
#define MAX_ENTRY_BYTES (2 * (1 + DECIMAL_MAX_DIGITS) + 1)

void bb_format(GString *line, const struct interval *interval)
{
    char *next = g_string_set_size(line, 2 + (gsize)interval->entry_count * MAX_ENTRY_BYTES)->str;

    *next++ = 'T';
    for (uint32_t i = 0; i < interval->entry_count; i++) {
        *next++ = ':';
        next = put_decimal(next, interval->entries[i].id);
        *next++ = ':';
        next = put_decimal(next, interval->entries[i].instructions);
        *next++ = ' ';
    }
    *next++ = '\n';
    g_string_truncate(line, (gsize)(next - line->str));
}
