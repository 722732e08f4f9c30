/*
 * Every module has its own copy of the runtime, and all of them work on one `struct process` and one
 * `struct thread` per thread, so a change to those needs a new LAYOUT_VERSION.
 *
 * Constructors and destructors may call libc. All else keeps clear of it: it runs in signal handlers, and
 * between instructions that expect every register to survive.
 */
#pragma once

#include "layout/note.h"
#include "layout/symbols.h"
#include "system.h"

#include <stddef.h>

/* With the twins, where ticks are known to be dbmbpf's own. */
#pragma clang section text = ".dbmbpf.text"
_Static_assert(__builtin_strcmp(NOTE_TWIN_SECTION, ".dbmbpf.text") == 0, "the pragma cannot take a macro");

/* A static link sees hidden symbols too, and the program may use any of these plain names. */
#define RUNTIME_PRIVATE(name) __asm__("__dbmbpf_" #name)

/* On the way of every counting marker. Calls between such steps would cost more than the steps do. */
#define MARKER_STEP __attribute__((always_inline))

static inline char *thread_pointer(void)
{
    return __builtin_thread_pointer();
}

static inline volatile uint64_t *thread_local_word(int64_t offset)
{
    return (uint64_t *)(thread_pointer() + offset);
}
