/* Modules as a trace_sink wants them, read from their files rather than from a recording. */
#pragma once

#include "collect/modules/module_file.h"
#include "recording/reader.h"

struct sink_modules *sink_modules_new(void);
void sink_modules_free(struct sink_modules *modules);

/* Slow the first time. Files of one build give the same module. */
const struct module *sink_modules_get(struct sink_modules *modules, const struct module_file *file,
                                      GError **error);
