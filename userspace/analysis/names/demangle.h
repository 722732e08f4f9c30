/* Turns the symbols of C++ functions into the names that people read. */
#pragma once

#include <glib.h>

#define DEMANGLED_MAX_BYTES 65536

/* Appends the demangled name, or the symbol as it is if it is not C++ or its name would exceed the limit. */
void demangle_append(GString *text, const char *symbol);
