/*
 * The start and the end of an annotated shared library.
 *
 * It joins the process's state if another module has that already. In a plain executable the first library
 * makes it. That state must outlive the library, since threads and thread-specific keys still refer to it. So
 * it is never unmapped, and lies at an address where a later library can find it again.
 */
#include "layout/control.h"
#include "layout/note.h"
#include "layout/types.h"
#include "modules/scan.h"
#include "start/module_start.h"
#include "state/process.h"
#include "system/proc.h"
#include "system/system_call.h"
#include "threads/thread_keys.h"
#include "threads/thread_pool.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/auxv.h>

/* That address is this far below the dynamic loader. */
#define PROCESS_DISTANCE (2UL << 40)
#define PROCESS_MAGIC (0x64626d00 + LAYOUT_VERSION)

/* Something else may be mapped there, perhaps unreadable. A futex operation that wakes nobody compares a word
 * without the risk of a fault. */
static bool holds_process(const struct runtime_process *place)
{
    return SYSTEM_CALL(futex, &place->magic, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &place->session,
                       PROCESS_MAGIC) == 0;
}

static struct runtime_process *find_or_create_process(void)
{
    /* A loader that is run as a command has no base, but lies beside the vDSO. */
    uintptr_t loader = getauxval(AT_BASE) ? getauxval(AT_BASE) : getauxval(AT_SYSINFO_EHDR);
    uintptr_t place = loader > PROCESS_DISTANCE ? loader - PROCESS_DISTANCE : 0;
    struct runtime_process *process = system_map_private(place, sizeof *process);

    if (!process && place && holds_process((struct runtime_process *)place))
        return (struct runtime_process *)place;
    if (!process)
        process = system_map_private(0, sizeof *process);
    if (!process)
        return NULL;
    process->magic = PROCESS_MAGIC;
    if (!thread_keys_take(process))
        process->control.failure = CONTROL_NO_THREAD_WORD;
    return process;
}

/* The process may have a seccomp filter by now, which is only known to allow the loader's own calls. */
static uint64_t exec_mark_from_proc(void)
{
    return proc_number("/proc/self/limits", "Max file locks");
}

static void start(int argument_count, char **arguments, char **environment)
{
    int saved_errno = errno;
    struct module_totals totals = {0};

    (void)argument_count;
    (void)arguments;
    /* An executable that another compiler links has this file as well as executable.c: see
     * cmake/runtime_archives.cmake. */
    if (this_module.is_executable)
        return;
    scan_modules(&totals);
    struct runtime_process *process = totals.process ? totals.process : find_or_create_process();

    /* Markers note their regions while dormant too, and must not make a system call for the room. */
    if (process && note_flag_is_raised(this_anchor.module.has_markers))
        thread_pool_reserve(process, 1);
    if (process)
        module_start(process, environment, exec_mark_from_proc);
    errno = saved_errno;
}

/* Before the library's own constructors, and after its destructors. */
__attribute__((used, section(".init_array.00000"))) static void (*start_first)(int, char **, char **) = start;
__attribute__((used, section(".fini_array.00000"))) static void (*stop_last)(void) = module_stop;
