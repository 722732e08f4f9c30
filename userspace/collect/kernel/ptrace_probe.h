/* Finds out whether this process may be the tracer of a child, as it must to count all modules. */
#pragma once

#include "base/error.h"

/* The error gives only the cause. */
bool ptrace_probe(GError **error);
