#include "collect/control/exec_mark.h"

#include "layout/control.h"

#include <elf.h>

#define LIMIT_HEADING "Max file locks"

void exec_mark_renew(pid_t pid, rlim_t *original, uint64_t until)
{
    struct rlimit limit;

    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) != 0)
        return;
    if (!control_exec_mark_expiry(limit.rlim_cur))
        *original = limit.rlim_cur;
    limit.rlim_cur = control_exec_mark(until);
    prlimit(pid, RLIMIT_LOCKS, &limit, NULL);
}

void exec_mark_remove(pid_t pid, rlim_t original)
{
    struct rlimit limit;

    if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) != 0 || !control_exec_mark_expiry(limit.rlim_cur))
        return;
    limit.rlim_cur = MIN(original, limit.rlim_max);
    prlimit(pid, RLIMIT_LOCKS, &limit, NULL);
}

/* The runtime of a set-user-ID program ignores the mark. */
static bool is_secure(const struct proc *proc)
{
    size_t size = 0;
    g_autofree Elf64_auxv_t *vector = (Elf64_auxv_t *)proc_read_file(proc, "auxv", &size);

    for (size_t i = 0; vector && i < size / sizeof(*vector); i++) {
        if (vector[i].a_type == AT_SECURE)
            return vector[i].a_un.a_val != 0;
    }
    return false;
}

/* It reads /proc, since prlimit() on another user's process would take one more capability. */
uint64_t exec_mark_expiry(const struct proc *proc)
{
    g_autofree char *limits = proc_read_file(proc, "limits", NULL);
    const char *line = limits ? strstr(limits, LIMIT_HEADING) : NULL;
    uint64_t expiry =
        line ? control_exec_mark_expiry(g_ascii_strtoull(line + strlen(LIMIT_HEADING), NULL, 10)) : 0;

    return expiry && !is_secure(proc) ? expiry : 0;
}
