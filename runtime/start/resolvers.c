/* A static program runs its ifunc resolvers before it has a thread pointer, and the gates of the functions
 * that they call read thread-local words. The drivers see to that with static_start.S. This does the same for
 * a program that another compiler has linked: it points the thread pointer at zeros, which say to stay in the
 * dormant body. */
#include "arch/arch.h"
#include "layout/static_start.h"
#include "layout/symbols.h"
#include "start/executable.h"
#include "state/process.h"
#include "system/linkage.h"

/* Only a static link with glibc has this. */
extern const char libc_sets_up_storage[] RUNTIME_SYMBOL("__libc_setup_tls") __attribute__((weak));

/* The pass makes resolvers call this first. */
void before_resolver(void) RUNTIME_SYMBOL(SYMBOL_NAME(SYMBOL_BEFORE_RESOLVER));

void before_resolver(void)
{
    static char zeros[2 * STATIC_START_REACH];

    if (!libc_sets_up_storage || this_process() || arch_has_thread_pointer())
        return;
    this_module.control.idle_offset = executable_gates_offset ? executable_gates_offset() : 0;
    arch_set_thread_pointer((uintptr_t)zeros + STATIC_START_REACH - this_module.control.idle_offset);
}
