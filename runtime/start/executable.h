/*
 * The start and the end of an annotated executable, which holds the state of the process and of its threads,
 * for its libraries too.
 *
 * It is built a second time, with RUNTIME_FOR_OTHER_COMPILERS, for executables that dbmbpf's drivers do not
 * link: see cmake/runtime_archives.cmake.
 */
#pragma once

#include "system/linkage.h"

#include <stdint.h>

/* From the thread pointer to SYMBOL_THREAD_GATES. It is weak, since only that second build has it, and is
 * linked only if some of the executable's code was compiled without -fPIC. */
int64_t executable_gates_offset(void) RUNTIME_PRIVATE(executable_gates_offset) __attribute__((weak));
