/* Checks the names given to --region against those in the modules' notes. */
#pragma once

#include "collect/modules/module_file.h"

/*
 * Returns an empty set of names. If any module names regions at run time, every name counts as being in the
 * set.
 */
GHashTable *region_names_new(void);
/*
 * Adds the names in the module's markers. Returns false if it is still being read: see
 * module_reading_await().
 */
bool region_names_add(GHashTable *names, const struct module_file *file, uint64_t patience_ns);

/* `wanted` ends with NULL. */
bool region_names_hold_any(GHashTable *names, char *const *wanted);
/* Fails if any wanted name is missing, and then lists those that exist. `wanted` may be NULL. */
bool region_names_check(GHashTable *names, char *const *wanted, GError **error);
