#include "system/seccomp_filter.h"

#include "layout/seccomp.h"

#define ALLOWS_ALL(filter, calls) allows_all(filter, calls, sizeof(calls) / sizeof *(calls))

static const struct runtime_system_call calls_to_count[] = {CALLS_TO_COUNT(CALL_DESCRIPTION)};
static const struct runtime_system_call calls_when_launched[] = {CALLS_WHEN_LAUNCHED(CALL_DESCRIPTION)};
static const struct runtime_system_call calls_to_release[] = {CALLS_TO_RELEASE(CALL_DESCRIPTION)};

static bool allows_all(const struct sock_fprog *filter, const struct runtime_system_call *calls, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!filter_allows(filter->filter, filter->len, &calls[i]))
            return false;
    }
    return true;
}

bool filter_allows_counting(const struct sock_fprog *filter, bool is_launched)
{
    return ALLOWS_ALL(filter, calls_to_count) && (!is_launched || ALLOWS_ALL(filter, calls_when_launched));
}

bool filter_allows_release(const struct sock_fprog *filter)
{
    return ALLOWS_ALL(filter, calls_to_release);
}
