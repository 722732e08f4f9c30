#include "collect/seccomp.h"

#include "layout/calls.h"

#include <sys/syscall.h>

#define CALL(name) {SYS_##name, #name},
static const struct {
    unsigned number;
    const char *name;
} arming_calls[] = {CALLS_WHEN_ATTACHED(CALL)};

bool seccomp_allows_arming(const __u64 doubtful_calls[SECCOMP_BITMAP_WORDS], GError **error)
{
    g_autoptr(GString) doubtful = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(arming_calls); i++) {
        unsigned number = arming_calls[i].number;

        if (doubtful_calls[number / 64] >> number % 64 & 1)
            g_string_append_printf(doubtful, "%s%s", doubtful->len ? ", " : "", arming_calls[i].name);
    }
    return doubtful->len == 0 ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED,
                "its seccomp filter might kill it, since arming calls %s; allow that whatever the arguments, "
                "or let code built with dbmbpf-cc install the filter",
                doubtful->str);
}
