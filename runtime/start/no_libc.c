/*
 * What the runtime takes from the C library, for an executable that has none or never starts it. Such a
 * program runs as its plain build does, and is not counted: the runtime gives up when it cannot register its
 * fork handlers.
 *
 * The build renames these throughout the archive, so that the program's own code never gets them.
 */
#include "layout/no_libc.h"

__asm__(".pushsection " NO_LIBC_SECTION ", \"\", @progbits; .byte 0; .popsection");

#define ABSENT(name, result)                                                                                 \
    long absent_##name(void) __asm__(#name);                                                                 \
    long absent_##name(void)                                                                                 \
    {                                                                                                        \
        return (long)(result);                                                                               \
    }

static int error_number;

ABSENT(__register_atfork, -1)
ABSENT(__cxa_finalize, 0)
ABSENT(__errno_location, &error_number)
ABSENT(dl_iterate_phdr, 0)
ABSENT(getauxval, 0)
ABSENT(pthread_getcpuclockid, -1)
