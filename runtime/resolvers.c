/*
 * A static program runs its ifunc resolvers before it has a thread pointer, and the gates of what they call
 * read thread-local words. The drivers see to that with static_start.S. This does the same for a program that
 * another compiler has linked.
 */
#include "layout/static_start.h"
#include "process.h"

#include <asm/prctl.h>

#define WEAK __attribute__((weak, visibility("hidden")))

/* Only a static link with glibc has this. */
extern const char libc_sets_up_storage[] __asm__("__libc_setup_tls") WEAK;
/* From other_compilers.c, which a program of -fPIC code does not get. */
int64_t find_gates_offset(void) RUNTIME_PRIVATE(find_gates_offset) WEAK;

__attribute__((visibility("hidden"))) void before_resolver(void) __asm__(SYMBOL_NAME(SYMBOL_BEFORE_RESOLVER));

void before_resolver(void)
{
    static char zeros[2 * STATIC_START_REACH];
    uintptr_t present = 0;

    if (!libc_sets_up_storage || this_process())
        return;
    SYSTEM_CALL(arch_prctl, ARCH_GET_FS, &present);
    if (present)
        return;
    this_module.control.idle_offset = find_gates_offset ? find_gates_offset() : 0;
    SYSTEM_CALL(arch_prctl, ARCH_SET_FS,
                (uintptr_t)zeros + STATIC_START_REACH - this_module.control.idle_offset);
}
