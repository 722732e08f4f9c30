/*
 * Finds the annotated modules that the loader has mapped, whether or not their constructors have run.
 *
 * Symbols cannot find them, since a library may be loaded privately. Nor can notes, which tools such as
 * patchelf move and objcopy removes. But every tool must leave a module's constructors as they are, and one
 * of the first is the module's anchor (layout/note.h).
 *
 * This calls the C library, so it is for constructors only.
 */
#pragma once

#include "state/process.h"
#include "system/linkage.h"

struct module_totals {
    struct runtime_process *process; /* NULL if no module has started yet */
    uint64_t library_counters_size;
    bool has_markers;
    bool uses_counter_base;
};

/* Adds all modules to `totals`. It also sets `path`, `code_start` and `code_end` of this module. */
void scan_modules(struct module_totals *totals) RUNTIME_PRIVATE(scan_modules);
/* Whether the executable asks for a dynamic loader. */
bool scan_program_is_dynamic(void) RUNTIME_PRIVATE(scan_program_is_dynamic);
