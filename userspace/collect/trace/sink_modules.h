/*
 * Gives a trace_sink its modules. A sink usually gets them from a recording, but while recording they are
 * read straight from their files, in this process. That is safe because `cachesim -- COMMAND`, the one user
 * of a sink, runs as the command's own user.
 */
#pragma once

#include "collect/modules/module_file.h"
#include "recording/reader.h"

struct sink_modules *sink_modules_new(void);
void sink_modules_free(struct sink_modules *modules);

/* The first call for a file reads and parses it. Files of the same build give the same module. */
const struct module *sink_modules_get(struct sink_modules *modules, const struct module_file *file,
                                      GError **error);
