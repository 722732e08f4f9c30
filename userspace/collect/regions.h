/* Checks the names given to --region against those in the modules' notes. */
#pragma once

#include "elf/notes.h"

/* A set of names. */
GHashTable *region_names_new(void);
void region_names_add(GHashTable *names, const struct notes *notes);

bool region_names_hold_any(GHashTable *names, char *const *wanted);
/* The error lists the names that there are. `wanted` may be NULL. */
bool region_names_check(GHashTable *names, char *const *wanted, GError **error);
