/*
 * The runtime's code that a static program starts in: see runtime/arch/x86/static_start.S. The driver makes
 * it the entry point after the link, since only then is it known which entry point the options and linker
 * scripts chose.
 */
#pragma once

/*
 * Holds just that code. On x86 its last four bytes are the distance from their end to the program's own entry
 * point.
 */
#define STATIC_START_SECTION ".dbmbpf.start"
/* Of control_module.idle_offset, for assembly. */
#define STATIC_START_IDLE_OFFSET 8
/*
 * The zeros that stand in for thread-local storage reach this far on each side of the thread's gate words.
 * That covers all the runtime's thread-local variables, which lie together.
 */
#define STATIC_START_REACH 4096

#ifndef __ASSEMBLER__
#include "layout/control.h"

_Static_assert(__builtin_offsetof(struct control_module, idle_offset) == STATIC_START_IDLE_OFFSET, "");
#endif
