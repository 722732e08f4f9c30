/* Checks the names given to --region against those in the modules' notes. */
#pragma once

#include "collect/modules/module_file.h"

/* A set of names. Once a module names regions at run time, any name may be one. */
GHashTable *region_names_new(void);
/* False if the module is still being read: see module_reading_await(). */
bool region_names_add(GHashTable *names, const struct module_file *file, uint64_t patience_ns);

bool region_names_hold_any(GHashTable *names, char *const *wanted);
/* The error lists the names that there are. `wanted` may be NULL. */
bool region_names_check(GHashTable *names, char *const *wanted, GError **error);
