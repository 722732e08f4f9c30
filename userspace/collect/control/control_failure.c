#include "collect/control/control_failure.h"

#include "layout/control.h"

const char *control_failure_text(unsigned failure)
{
    static const char *const texts[CONTROL_FAILURE_COUNT] = {
        [CONTROL_OK] = "its runtime gave an unknown reason; rebuild it with this version of dbmbpf-cc",
        [CONTROL_NO_COUNTER_BASE] = "it cannot use the FSGSBASE instructions; see 'dbmbpf doctor'",
        [CONTROL_USES_COUNTER_BASE] =
            "it uses the GS segment, which counting needs for itself; build it without that",
        [CONTROL_NO_MEMORY] = "it could not map memory for counters; raise its limits on address space, file "
                              "size and open files (ulimit -v, -f and -n)",
        [CONTROL_NO_THREAD_WORD] =
            "its libraries found no free thread-specific key; link the executable with "
            "dbmbpf-cc too",
        [CONTROL_SANDBOXED] = "its seccomp sandbox forbids the time stamp counter, or the calls that make "
                              "counters; run it without the sandbox",
    };

    return texts[failure < CONTROL_FAILURE_COUNT ? failure : CONTROL_OK];
}
