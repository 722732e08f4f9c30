#include "collect/kernel/seccomp.h"

#include "layout/seccomp.h"

#define CALL_NAME(name, ...) #name,

static const struct runtime_system_call calls_to_count[] = {CALLS_TO_COUNT(CALL_DESCRIPTION)};
static const char *const names_to_count[] = {CALLS_TO_COUNT(CALL_NAME)};
static const struct runtime_system_call calls_to_release[] = {CALLS_TO_RELEASE(CALL_DESCRIPTION)};

static bool all_allow(const GPtrArray *filters, const struct runtime_system_call *call)
{
    for (guint i = 0; i < filters->len; i++) {
        gsize size = 0;
        const struct sock_filter *steps = g_bytes_get_data(filters->pdata[i], &size);

        if (!filter_allows(steps, (__u32)(size / sizeof(*steps)), call))
            return false;
    }
    return true;
}

bool seccomp_check(const GPtrArray *filters, bool *keeps_arena, GError **error)
{

    g_autoptr(GString) forbidden = g_string_new(NULL);

    if (!filters)
        return fail(error, DBMBPF_ERROR_SYSTEM, "its threads' seccomp filters cannot be read; try again");
    /* A call is in the list once for each way in which it is made, but is named only once. */
    for (size_t i = 0; i < G_N_ELEMENTS(calls_to_count); i++) {
        if (!all_allow(filters, &calls_to_count[i]) && !g_str_has_suffix(forbidden->str, names_to_count[i]))
            g_string_append_printf(forbidden, "%s%s", forbidden->len ? ", " : "", names_to_count[i]);
    }
    *keeps_arena = false;
    for (size_t i = 0; i < G_N_ELEMENTS(calls_to_release); i++)
        *keeps_arena |= !all_allow(filters, &calls_to_release[i]);
    return forbidden->len == 0 ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED,
                "its seccomp filter might kill it, since arming calls %s; allow that, or let code built with "
                "dbmbpf-cc install the filter",
                forbidden->str);
}
