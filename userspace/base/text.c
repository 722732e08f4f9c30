#include "base/text.h"

#include <math.h>
#include <string.h>

/*
 * GLib already refuses format characters, such as those that reverse the direction of the text around them.
 */
static gboolean is_printable(gunichar character)
{
    return g_unichar_validate(character) && g_unichar_isprint(character) &&
           g_unichar_type(character) != G_UNICODE_LINE_SEPARATOR &&
           g_unichar_type(character) != G_UNICODE_PARAGRAPH_SEPARATOR;
}

void text_append_printable(GString *result, const char *text, const char *kept)
{
    while (*text) {
        if (g_ascii_isprint(*text) || strchr(kept, *text)) {
            g_string_append_c(result, *text++);
        } else if (is_printable(g_utf8_get_char_validated(text, -1))) {
            const char *next = g_utf8_next_char(text);

            g_string_append_len(result, text, next - text);
            text = next;
        } else {
            g_string_append_printf(result, "\\x%02x", (unsigned char)*text++);
        }
    }
}

char *text_printable(const char *text)
{
    GString *result = g_string_new(NULL);

    text_append_printable(result, text, "");
    return g_string_free(result, FALSE);
}

/* `units` rise by factors of 1000 and end with NULL. */
static char *scaled(double value, const char *const *units)
{
    const char *const *unit = units;

    for (; value >= 999.5 && unit[1]; unit++)
        value /= 1000;
    if (value >= 99.95 || (unit == units && value == floor(value)))
        return g_strdup_printf("%.0f%s", value, *unit);
    return g_strdup_printf("%.*f%s", value >= 9.995 ? 1 : 2, value, *unit);
}

char *text_count(double count)
{
    return scaled(count, (const char *const[]){"", " k", " M", " G", " T", " P", " E", NULL});
}

char *text_bytes(double bytes)
{
    return scaled(bytes, (const char *const[]){" B", " kB", " MB", " GB", " TB", " PB", " EB", NULL});
}

char *text_duration(double nanoseconds)
{
    return scaled(nanoseconds, (const char *const[]){" ns", " us", " ms", " s", NULL});
}
