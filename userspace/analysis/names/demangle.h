#pragma once

#include <glib.h>

#define DEMANGLED_MAX_BYTES 65536

/* Appends the symbol as it is unless it is a C++ name that expands to no more than the limit. */
void demangle_append(GString *text, const char *symbol);
