/*
 * The runtime's code that a static program starts in: see runtime/static_start.S. The driver makes it the
 * entry point after the link, since only then is it known which entry point options and linker scripts chose.
 */
#pragma once

/* Holds just that code. Its last four bytes are the distance from their end to the program's own entry point.
 */
#define STATIC_START_SECTION ".dbmbpf.start"
#define STATIC_START_IDLE_OFFSET 8
/* More than all of the runtime's own thread-local variables, which lie together. */
#define STATIC_START_REACH 4096

#ifndef __ASSEMBLER__
#include "layout/control.h"

_Static_assert(__builtin_offsetof(struct control_module, idle_offset) == STATIC_START_IDLE_OFFSET, "");
#endif
