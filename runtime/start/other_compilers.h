/* What an executable needs only if another compiler than dbmbpf's driver links it: see
 * cmake/runtime_archives.cmake. */
#pragma once

#include "system/linkage.h"

#include <stdint.h>

/* From the thread pointer to SYMBOL_THREAD_GATES. It is weak, since only such an executable has it, and only
 * if some of its code was compiled without -fPIC. */
int64_t find_gates_offset(void) RUNTIME_PRIVATE(find_gates_offset) __attribute__((weak));
