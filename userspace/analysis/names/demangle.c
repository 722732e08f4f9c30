/*
 * A mangled name refers back to its own parts, so a few hundred bytes can stand for terabytes.
 * __cxa_demangle() would expand them all. Its callback form, which the same library has, allocates
 * nothing and can be left at any point.
 */
#include "analysis/names/demangle.h"

#include <setjmp.h>

int __gcclibcxx_demangle_callback(const char *symbol, void (*callback)(const char *, size_t, void *),
                                  void *data);

struct sink {
    GString *text;
    size_t start;
    jmp_buf too_long;
};

static void collect(const char *part, size_t length, void *data)
{
    struct sink *sink = data;

    if (sink->text->len - sink->start + length > DEMANGLED_MAX_BYTES)
        longjmp(sink->too_long, 1);
    g_string_append_len(sink->text, part, (gssize)length);
}

void demangle_append(GString *text, const char *symbol)
{
    struct sink sink = {.text = text, .start = text->len};

    /* Without the prefix, a C function named `f` would pass for the type float. */
    if (g_str_has_prefix(symbol, "_Z")) {
        if (setjmp(sink.too_long) == 0) {
            if (__gcclibcxx_demangle_callback(symbol, collect, &sink) == 0)
                return;
        }
    }
    g_string_truncate(text, sink.start);
    g_string_append(text, symbol);
}
