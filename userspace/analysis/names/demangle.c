/*
 * A mangled name refers back to its own parts, so a few hundred bytes can stand for terabytes, and
 * __cxa_demangle() would expand them all. The same library has a form that hands its text to a callback. That
 * form allocates nothing, so the callback can leave it with longjmp() once the text is too long.
 */
#include "analysis/names/demangle.h"

#include <setjmp.h>

int __gcclibcxx_demangle_callback(const char *symbol, void (*callback)(const char *, size_t, void *),
                                  void *data);

struct demangled_text {
    GString *text;
    size_t start;
    jmp_buf too_long;
};

static void collect(const char *part, size_t length, void *data)
{
    struct demangled_text *demangled = data;

    if (demangled->text->len - demangled->start + length > DEMANGLED_MAX_BYTES)
        longjmp(demangled->too_long, 1);
    g_string_append_len(demangled->text, part, (gssize)length);
}

void demangle_append(GString *text, const char *symbol)
{
    struct demangled_text demangled = {.text = text, .start = text->len};

    /* Without the prefix, a C function named `f` would pass for the type float. */
    if (g_str_has_prefix(symbol, "_Z")) {
        if (setjmp(demangled.too_long) == 0) {
            if (__gcclibcxx_demangle_callback(symbol, collect, &demangled) == 0)
                return;
        }
    }
    g_string_truncate(text, demangled.start);
    g_string_append(text, symbol);
}
