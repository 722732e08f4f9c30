/* How the runtime's code is named and placed in the module that it is linked into. */
#pragma once

#include "layout/note.h"

/* With the twins, so that a tick in the runtime is known not to be the program's. The pragma holds for the
 * rest of the unit. */
#pragma clang section text = ".dbmbpf.text"
_Static_assert(__builtin_strcmp(NOTE_TWIN_SECTION, ".dbmbpf.text") == 0, "the pragma cannot take a macro");

/* Each module has its own copy of the runtime, so no symbol is exported. */
#define RUNTIME_SYMBOL(text) __asm__(text) __attribute__((visibility("hidden")))
/* Follows the declaration of all that is not static. A static link sees hidden symbols too, and without the
 * prefix they would collide with the program's own. */
#define RUNTIME_PRIVATE(name) RUNTIME_SYMBOL("__dbmbpf_" #name)

/* For a step of every counting marker. Calls between such steps would cost more than the steps do. */
#define MARKER_STEP __attribute__((always_inline))
