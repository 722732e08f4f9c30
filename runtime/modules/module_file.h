/* Opens a module's file, so that a launched process can send it to the collector. */
#pragma once

#include "state/module.h"
#include "system/linkage.h"

/* Returns a descriptor, or -errno. */
long module_file_open(const struct runtime_module *module) RUNTIME_PRIVATE(module_file_open);
