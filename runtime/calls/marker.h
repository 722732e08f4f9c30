/*
 * The markers, in all cases. The entry points handle the usual dormant case themselves, and marker_fast.h the
 * usual case while recording.
 *
 * A thread keeps a stack of its open regions, each with the address of the frame that began it. That tells an
 * END its own BEGIN in a recursion. It also shows which regions a longjmp() or an exception has left: the
 * stack grows down, so those are the ones with a lower frame than the present one.
 */
#pragma once

#include "system/linkage.h"

#include <stdbool.h>
#include <stdint.h>

/* With ORIGIN_NAMED_AT_RUN_TIME in `origin`, `name` is the region's name. */
bool marker_begin(uint64_t region, uintptr_t frame, uint32_t origin, const char *name)
    RUNTIME_PRIVATE(marker_begin);
bool marker_end(uint64_t region, uintptr_t frame) RUNTIME_PRIVATE(marker_end);
/* Behind SYMBOL_UNWIND, at a landing pad or after setjmp(). Closes the regions of deeper frames. */
bool marker_unwind(uint64_t unused, uintptr_t frame) RUNTIME_PRIVATE(marker_unwind);
