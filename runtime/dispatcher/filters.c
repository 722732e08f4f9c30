#include "dispatcher/filters.h"

#include "layout/seccomp.h"
#include "system/readable.h"

/* Not in older headers. */
#define SET_SYSTEM_CALL_DISPATCH 59

static const struct runtime_system_call dispatcher_calls[] = {CALLS_TO_TRANSLATE(CALL_DESCRIPTION)
                                                                  CALLS_FOR_PROGRAM(CALL_DESCRIPTION)};

/* A call from a twin comes from another address than the program's own. */
static bool reads_address(struct sock_filter step)
{
    return step.code == (BPF_LD | BPF_W | BPF_ABS) &&
           step.k - offsetof(struct seccomp_data, instruction_pointer) < sizeof(uint64_t);
}

/* The kernel refuses a filter that cannot be read, such as those with which libseccomp probes it. */
static bool is_too_tight(const struct sock_fprog *filter)
{
    if (!range_is_readable((uintptr_t)filter, sizeof *filter) || !filter->len ||
        !range_is_readable((uintptr_t)filter->filter, filter->len * sizeof *filter->filter))
        return false;
    for (unsigned i = 0; i < filter->len; i++) {
        if (reads_address(filter->filter[i]))
            return true;
    }
    for (size_t i = 0; i < sizeof dispatcher_calls / sizeof *dispatcher_calls; i++) {
        if (!filter_allows(filter->filter, filter->len, &dispatcher_calls[i]))
            return true;
    }
    return false;
}

bool filters_forbid_counting(long number, const struct machine_state *state)
{
    int first = (int)state_call_argument(state, 0), second = (int)state_call_argument(state, 1);
    const struct sock_fprog *filter = (const void *)state_call_argument(state, 2);

    if (number == SYS_seccomp)
        return first == SECCOMP_SET_MODE_FILTER ? is_too_tight(filter)
                                                : first == SECCOMP_SET_MODE_STRICT && !second;
    if (number == SYS_prctl && first == PR_SET_SECCOMP)
        return second == SECCOMP_MODE_STRICT || is_too_tight(filter);
    return number == SYS_prctl && ((first == PR_SET_TSC && second == PR_TSC_SIGSEGV) ||
                                   (first == SET_SYSTEM_CALL_DISPATCH && second));
}
