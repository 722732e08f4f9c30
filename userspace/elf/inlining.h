/* Finds the chain of inlined calls that an address lies in, within one DWARF unit. Private to this folder. */
#pragma once

#include "elf/notes.h"

#include <elfutils/libdw.h>

typedef struct inlining Inlining;

struct inlined_call {
    /* Where the call stands: */
    const char *file; /* as libdw names it; may be NULL */
    uint32_t line;
    uint32_t caller;    /* see inlining_caller() */
    bool is_artificial; /* what was inlined is a wrapper that asks to be seen as part of its caller */
};

/* Reads only the calls inside functions that have notes. */
struct inlining *inlining_read(Dwarf_Die *unit, const struct notes *notes);
void inlining_free(struct inlining *inlining);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inlining, inlining_free)

/* The innermost call, or NULL. Addresses must be asked for in rising order. */
const struct inlined_call *inlining_find(struct inlining *inlining, uint64_t address);
/* The inlined call that contains this one, or NULL. */
const struct inlined_call *inlining_caller(const struct inlining *inlining, const struct inlined_call *call);
