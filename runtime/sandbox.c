/* A seccomp filter may kill the process for any system call, so the runtime makes its own before there is
 * one. */
#include "thread.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

uint64_t proc_number(const char *path, const char *key)
{
    long file = SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    const char *wanted = key;
    bool has_digits = false;
    bool is_done = false;
    uint64_t number = 0;
    char text[256];

    if (file < 0)
        return 0;
    for (long size; !is_done && (size = SYSTEM_CALL(read, file, text, sizeof text)) > 0;) {
        for (const volatile char *next = text; !is_done && next < text + size; next++) {
            char character = *next; /* NOLINT(clang-analyzer-core.uninitialized.Assign): read() set it */

            if (*wanted) {
                wanted = character == *wanted ? wanted + 1 : key;
            } else if (character >= '0' && character <= '9') {
                number = number * 10 + (uint64_t)(character - '0');
                has_digits = true;
            } else {
                is_done = has_digits || (character != ' ' && character != '\t');
            }
        }
    }
    SYSTEM_CALL(close, file);
    return number;
}

uint64_t sandbox_filter_count(void)
{
    return proc_number("/proc/thread-self/status", "Seccomp_filters:");
}

static void prepare_for_filter(struct process *process)
{
    /* An earlier filter may forbid reading files. */
    uint64_t mapped_kilobytes =
        !release_is_allowed(process) ? 0 : proc_number("/proc/self/status", "VmSize:");

    if (process_prepare(process) != CONTROL_OK)
        return;
    reserve_for_tight_filter(process, mapped_kilobytes * 1024);
    thread_pool_reserve(process, process->mapped.reserved_set_count);
}

/* Several threads may install filters at once. The lock holds the others up until the first has prepared. */
static void before_filter(struct process *process)
{
    if (process->control.makes_no_calls)
        return;
    struct held_signals held = process_lock(process);

    /* Under an earlier filter, only a collector can tell whether the calls are safe. One that keeps the arena
     * may forbid the look at /proc too. */
    if (!process->control.makes_no_calls &&
        (arena_of(process) || (release_is_allowed(process) && sandbox_filter_count() == 0))) {
        prepare_for_filter(process);
        process->control.makes_no_calls = 1;
    }
    process_unlock(process, held);
}

static void before_losing_clock(struct process *process)
{
    process->control.failure = CONTROL_SANDBOXED;
    if (process->armed)
        arena_count_loss(process, ARENA_LOST_CYCLE_COUNTER);
    process->has_no_clock = true;
    process->armed = false;
    process->control.makes_no_calls = 1;
}

void sandbox_enter(struct process *process, enum runtime_event event)
{
    /* A request that is waiting is taken up first, while that is still allowed. */
    events_route();
    if (event == EVENT_FORBIDS_CYCLE_COUNTER)
        before_losing_clock(process);
    else if (process->lock != thread_pointer())
        before_filter(process);
    events_route();
}

/* libseccomp tries both modes with bad arguments, to see what the kernel has. */
void sandbox_before_call(long number, const long *arguments)
{
    struct process *process = this_process();
    const struct sock_fprog *filter = (const struct sock_fprog *)arguments[2];
    int first = (int)arguments[0];
    int second = (int)arguments[1];
    bool is_prctl = number == SYS_prctl;
    bool is_strict = is_prctl ? first == PR_SET_SECCOMP && second == SECCOMP_MODE_STRICT
                              : first == SECCOMP_SET_MODE_STRICT && second == 0;
    bool is_filter = is_prctl ? first == PR_SET_SECCOMP && second == SECCOMP_MODE_FILTER
                              : first == SECCOMP_SET_MODE_FILTER;

    if (!process || (!is_prctl && number != SYS_seccomp))
        return;
    if (is_strict || (is_prctl && first == PR_SET_TSC && second == PR_TSC_SIGSEGV))
        sandbox_enter(process, EVENT_FORBIDS_CYCLE_COUNTER);
    if (!is_filter || !filter || !filter->filter)
        return;
    if (!filter_allows_counting(process, filter))
        sandbox_enter(process, EVENT_FILTERS_CALLS);
    process->keeps_arena |= !filter_allows_release(filter);
}
