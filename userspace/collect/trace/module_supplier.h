/*
 * Gives a trace_sink its modules. A sink usually gets them from a recording, but while recording they are
 * read straight from their files, in this process. That is safe because `cachesim -- COMMAND`, the one user
 * of a sink, runs as the command's own user.
 */
#pragma once

#include "collect/modules/module_file.h"
#include "recording/reader.h"

struct module_supplier *module_supplier_new(void);
void module_supplier_free(struct module_supplier *modules);

/* The first call for a file reads and parses it. Files of the same build give the same module. */
const struct module *module_supplier_get(struct module_supplier *modules, const struct module_file *file,
                                         GError **error);
