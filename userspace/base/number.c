#include "base/number.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MAX_SECONDS (366.0 * 24 * 60 * 60)

bool number_parse_unsigned(const char *what, const char *text, uint64_t min, uint64_t max, uint64_t *value,
                           GError **error)
{
    if (g_ascii_string_to_unsigned(text, 10, min, max, value, NULL))
        return true;
    return fail(error, DBMBPF_ERROR_USAGE,
                "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", what, min, max, text);
}

bool number_parse_seconds(const char *what, const char *text, uint64_t *nanoseconds, GError **error)
{
    char *end = NULL;
    double seconds = g_ascii_strtod(text, &end);
    bool decimal = text[strspn(text, "0123456789.")] == '\0' && *end == '\0';

    if (!decimal || seconds < 1e-9 || seconds > MAX_SECONDS)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "%s takes a positive number of seconds up to a year, such as 5 or 0.25, not '%s'", what,
                    text);
    *nanoseconds = (uint64_t)llround(seconds * 1e9);
    return true;
}

bool number_parse_scaled(const char *what, const char *text, uint64_t min, uint64_t max, uint64_t *value,
                         GError **error)
{
    static const char suffixes[] = "kmg";
    const char *suffix = text + strspn(text, G_CSET_DIGITS ".");
    const char *known = *suffix && !suffix[1] ? strchr(suffixes, g_ascii_tolower(*suffix)) : NULL;
    g_autofree char *digits = g_strndup(text, (size_t)(suffix - text));
    g_autofree char *scaled = g_strdup_printf("%se%d", digits, known ? 3 * (int)(known - suffixes + 1) : 0);
    char *end = NULL;
    double number = g_ascii_strtod(scaled, &end);

    if ((*suffix && !known) || *end || number != floor(number) || number < (double)min ||
        number > (double)max)
        return fail(error, DBMBPF_ERROR_USAGE,
                    "%s takes a whole number from %" PRIu64 " to %" PRIu64
                    ", such as 10000, 10k or 100M, not '%s'",
                    what, min, max, text);
    *value = (uint64_t)number;
    return true;
}
