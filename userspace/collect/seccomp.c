#include "collect/seccomp.h"

#include "maps.h"
#include "seccomp.skel.h"

#include <bpf/bpf.h>
#include <sys/syscall.h>

#define REMEDY "start it with 'dbmbpf record -- COMMAND', which arms it before it can install a filter"

typedef struct seccomp_bpf SeccompProgram;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SeccompProgram, seccomp_bpf__destroy)

#define CALL(name) SYS_##name, #name
static const struct {
    unsigned number;
    const char *name;
} arming_calls[] = {
    {CALL(rt_sigprocmask)}, {CALL(getpid)},    {CALL(gettid)},      {CALL(prlimit64)}, {CALL(memfd_create)},
    {CALL(ftruncate)},      {CALL(mmap)},      {CALL(munmap)},      {CALL(mprotect)},  {CALL(madvise)},
    {CALL(close)},          {CALL(nanosleep)}, {CALL(sched_yield)}, {CALL(tgkill)},
};

static bool is_confined(const struct proc *proc)
{
    g_autoptr(GArray) threads = proc_threads(proc);

    for (guint i = 0; i < threads->len; i++) {
        uint64_t mode = 0;

        if (proc_thread_status(proc, g_array_index(threads, pid_t, i), "Seccomp", 10, &mode) && mode)
            return true;
    }
    return false;
}

static bool visit_threads(struct seccomp_bpf *program, const struct proc *proc)
{
    union bpf_iter_link_info threads = {.task.pid_fd = (__u32)proc->pidfd};
    LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &threads, .link_info_len = sizeof(threads));
    char nothing;

    program->links.on_thread = bpf_program__attach_iter(program->progs.on_thread, &options);
    if (!program->links.on_thread)
        return false;
    g_auto(Descriptor) iterator = bpf_iter_create(bpf_link__fd(program->links.on_thread));
    return read(iterator, &nothing, 1) == 0 && program->bss->threads_seen > 0;
}

bool seccomp_allows_arming(const struct proc *proc, GError **error)
{
    if (!is_confined(proc))
        return true;
    g_autoptr(SeccompProgram) program = seccomp_bpf__open_and_load();
    if (!program || !visit_threads(program, proc))
        return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                    "it runs under seccomp, and this kernel cannot show whether the filter would let it "
                    "survive being armed; " REMEDY);

    g_autoptr(GString) doubtful = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(arming_calls); i++) {
        unsigned number = arming_calls[i].number;

        if (program->bss->doubtful_calls[number / 64] >> number % 64 & 1)
            g_string_append_printf(doubtful, "%s%s", doubtful->len ? ", " : "", arming_calls[i].name);
    }
    return doubtful->len == 0 ||
           fail(error, DBMBPF_ERROR_UNSUPPORTED,
                "its seccomp filter might kill it, since arming calls %s; allow that whatever the arguments, "
                "or " REMEDY,
                doubtful->str);
}
