/*
 * Finds out whether a compiler command ends in a link, and of what kind. Only clang knows what its options
 * and response files come to, so this runs it with -### and reads the linker's command from the answer.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct link_plan {
    char *output;
    char *thinlto_cache; /* the folder, or NULL */
    bool shared;
    bool relocatable; /* -r: the output is another object file */
    bool has_libc;    /* the C library is linked, and in a static program also its start files */
    bool by_lld;
    bool by_lto_plugin; /* link-time optimization in bfd or gold, which cannot load the pass */
} LinkPlan;

/* Takes the compiler's arguments. NULL if the command will not link. */
LinkPlan *link_plan_new(char *const *arguments);
void link_plan_free(LinkPlan *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LinkPlan, link_plan_free)
