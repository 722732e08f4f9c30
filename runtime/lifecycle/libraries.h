/* Keeps the collector informed of the process's libraries. It must hear of a new one before that runs, to
 * raise its gate, and of one that is unloaded before that goes, so as not to write to its gate afterwards. */
#pragma once

#include "state/module.h"
#include "state/process.h"
#include "system/linkage.h"

void library_add(struct runtime_process *process, struct runtime_module *library)
    RUNTIME_PRIVATE(library_add);
void library_remove(struct runtime_process *process, struct runtime_module *library)
    RUNTIME_PRIVATE(library_remove);
/* For `record --cti` in a launch. The collector needs to know the libraries that branches went to, and
 * without privileges it can see them only while the process lives. */
void libraries_before_exit(struct runtime_process *process) RUNTIME_PRIVATE(libraries_before_exit);
