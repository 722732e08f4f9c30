/* Which inlined calls of one DWARF unit an address lies in. Private to this folder. */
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

/* Only of the functions that have notes. */
struct inlining *inlining_read(Dwarf_Die *unit, const struct notes *notes);
void inlining_free(struct inlining *inlining);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Inlining, inlining_free)

/* The innermost, or NULL. Ask for addresses in rising order. */
const struct inlined_call *inlining_find(struct inlining *inlining, uint64_t address);
/* The one around it, or NULL. */
const struct inlined_call *inlining_caller(const struct inlining *inlining, const struct inlined_call *call);
