/* The link that a compiler command ends in, if any. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct link {
    char *output;
    char *thinlto_cache;
    bool shared;
    bool relocatable;
    bool has_libc; /* and, in a static program, the start files that set it up */
    bool by_lld;
    bool by_lto_plugin; /* link-time optimization in bfd or gold, which cannot load the pass */
} Link;

/* Asks the compiler, which alone knows what its options and response files come to. NULL if it will not link.
 */
Link *link_plan(char *const *arguments);
void link_free(Link *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Link, link_free)
