#include "collect/launch/exec_tracer.h"

#include "arch/injection.h"
#include "arch/processor.h"
#include "base/packet.h"
#include "collect/system/moment.h"
#include "collect/system/proc.h"
#include "collect/workers/remote_fs.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <sys/xattr.h>

/* A dispatcher sends its first message within a millisecond or so, unless the machine is very busy. */
#define TIME_TO_START (500 * NS_PER_MS)

struct awaited_thread {
    pid_t pid;
    pid_t tid;
    int connection; /* to answer once it is let go, or -1 while its exec is still to come */
};

struct exec_tracer {
    int dispatcher;
    struct injection injection;
    char *variable;
    struct loss_counts *loss_counts;
    GArray *awaited;
    pid_t command;
    char *first_refusal;
    unsigned injected;
    unsigned started;
    uint64_t last_injection_ns;
};

static void clear_awaited(void *thread)
{
    descriptor_close(&((struct awaited_thread *)thread)->connection);
}

/* The file is dbmbpf's own. Its variables are in its second segment. */
struct exec_tracer *exec_tracer_new(int dispatcher, const char *prefix, struct loss_counts *loss_counts)
{
    struct exec_tracer *tracer = g_new0(struct exec_tracer, 1);
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
    } start = {0};

    (void)!pread(dispatcher, &start, sizeof start, 0);
    tracer->dispatcher = dispatcher;
    tracer->variable = g_strconcat(LAUNCH_VARIABLE "=", prefix, NULL);
    tracer->injection = (struct injection){.size = start.segments[1].p_vaddr + start.segments[1].p_memsz,
                                           .entry = start.header.e_entry,
                                           .variable = tracer->variable};
    tracer->loss_counts = loss_counts;
    tracer->awaited = g_array_new(FALSE, FALSE, sizeof(struct awaited_thread));
    g_array_set_clear_func(tracer->awaited, clear_awaited);
    return tracer;
}

/* ---- Before the exec ---- */

/* Under a tracer without privileges, a program that should gain some would not. */
bool exec_tracer_check_program(int handle, GError **error)
{
    g_autofree char *path = descriptor_path(handle);
    struct stat status;
    Elf64_Ehdr header = {0};

    /* Nothing more is asked of a file server, which might never answer. */
    if (remote_fs_holds(handle) || fstat(handle, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    if (((status.st_mode & S_ISUID) && status.st_uid != geteuid()) ||
        ((status.st_mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP) && status.st_gid != getegid()) ||
        (geteuid() && getxattr(path, "security.capability", NULL, 0) > 0))
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "it gains privileges as it starts");
    g_auto(Descriptor) file = descriptor_reopen(handle, O_RDONLY);

    if (file < 0)
        return fail_errno(error, errno, "cannot read it");
    if (pread(file, &header, sizeof header, 0) > 0 && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
        (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != machine.elf_machine))
        return fail(error, DBMBPF_ERROR_FOREIGN, "it is not for %s", machine.name);
    return true;
}

static bool seize(struct exec_tracer *tracer, pid_t pid, pid_t tid, GError **error)
{
    struct awaited_thread thread = {pid, tid, -1};

    /* A thread of another PID namespace gives a number that may be anyone's here. */
    if (tgkill(pid, tid, 0) != 0 || ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACEEXEC) != 0)
        return fail_errno(error, errno, "it has a tracer already, or ptrace is not allowed");
    g_array_append_val(tracer->awaited, thread);
    return true;
}

bool exec_tracer_follow_command(struct exec_tracer *tracer, pid_t pid, GError **error)
{
    tracer->command = pid;
    return seize(tracer, pid, pid, error);
}

static void count_refusal(struct exec_tracer *tracer, const char *name, const GError *error)
{
    g_autofree char *detail = g_strdup_printf("%s: %s", name, error->message);

    g_debug("a program is not translated: %s", detail);
    loss_counts_add(tracer->loss_counts, LOSS_REFUSED, detail, 1);
    if (!tracer->first_refusal)
        tracer->first_refusal = g_steal_pointer(&detail);
}

void exec_tracer_await(struct exec_tracer *tracer, pid_t pid, pid_t tid, int program, int connection)
{
    g_autoptr(GError) error = NULL;
    bool is_seized =
        exec_tracer_check_program(program, &error) && seize(tracer, pid, tid ? tid : pid, &error);

    if (!is_seized) {
        g_autofree char *name = descriptor_name(program);

        count_refusal(tracer, name, error);
    }
    packet_send(connection, "", 1, &tracer->dispatcher, is_seized);
    close(connection);
}

/* Only a stopped thread can be let go. It waits for the answer, so the stop interrupts no call of the
 * program's. */
void exec_tracer_cancel(struct exec_tracer *tracer, pid_t pid, pid_t tid, int connection)
{
    for (guint i = 0; i < tracer->awaited->len; i++) {
        struct awaited_thread *thread = &g_array_index(tracer->awaited, struct awaited_thread, i);

        if (thread->pid == pid && thread->tid == (tid ? tid : pid) && thread->connection < 0 &&
            ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL) == 0) {
            thread->connection = connection;
            return;
        }
    }
    close(connection);
}

/* ---- After it ---- */

/* The process's descriptor of the dispatcher, or -1. Nothing else may be mapped in its place. */
static int find_dispatcher(const struct exec_tracer *tracer, pid_t pid)
{
    g_autofree char *folder = g_strdup_printf("/proc/%d/fd", pid);
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    struct stat ours, theirs;

    for (const char *name;
         entries && descriptor_stat(tracer->dispatcher, &ours) && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_auto(Descriptor) handle = open(path, O_PATH | O_CLOEXEC);

        if (descriptor_stat(handle, &theirs) && theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino)
            return (int)g_ascii_strtoll(name, NULL, 10);
    }
    return -1;
}

/* A root collector's tracee does gain privileges. The dispatcher trusts memory that the old user can write.
 */
static bool has_gained_privileges(const struct proc *proc)
{
    size_t size = 0;
    g_autofree Elf64_auxv_t *vector = (void *)proc_read_file(proc, "auxv", &size);

    for (size_t i = 0; vector && i < size / sizeof *vector; i++) {
        if (vector[i].a_type == AT_SECURE)
            return vector[i].a_un.a_val != 0;
    }
    return true;
}

static bool inject(const struct exec_tracer *tracer, const struct proc *proc, GError **error)
{
    g_autoptr(GArray) mappings = proc_mappings(proc);
    struct injection injection = tracer->injection;

    for (guint i = 0; i < mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(mappings, struct mapping, i);

        if (mapping->is_vdso)
            injection.vdso = (struct address_range){mapping->start, mapping->end};
    }
    if (has_gained_privileges(proc))
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "it gains privileges as it starts");
    if (!injection.vdso.end)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED, "it has no vDSO");
    if ((injection.file = find_dispatcher(tracer, proc->pid)) < 0)
        return fail(error, DBMBPF_ERROR_UNSUPPORTED,
                    "it had too few free descriptors, or started while the collector was stopped");
    return injection_make(proc->pid, &injection, error);
}

static void start_program(struct exec_tracer *tracer, pid_t pid)
{
    g_autoptr(GError) error = NULL;
    struct proc *proc = proc_open(pid, &error);

    if (proc && inject(tracer, proc, &error)) {
        tracer->injected++;
        tracer->last_injection_ns = now_ns();
    } else {
        g_autofree char *name = proc ? proc_thread_name(proc, pid) : NULL;

        count_refusal(tracer, name ? name : "a program", error);
    }
    g_clear_pointer(&proc, proc_unref);
}

/* An exec ends all other threads, and gives the one that made it the PID as its ID. */
static void forget(struct exec_tracer *tracer, pid_t id, bool is_whole_process)
{
    for (guint i = tracer->awaited->len; i-- > 0;) {
        const struct awaited_thread *thread = &g_array_index(tracer->awaited, struct awaited_thread, i);

        if (thread->tid == id || (is_whole_process && thread->pid == id))
            g_array_remove_index_fast(tracer->awaited, i);
    }
}

static bool is_cancelled(const struct exec_tracer *tracer, pid_t tid)
{
    for (guint i = 0; i < tracer->awaited->len; i++) {
        const struct awaited_thread *thread = &g_array_index(tracer->awaited, struct awaited_thread, i);

        if (thread->tid == tid)
            return thread->connection >= 0;
    }
    return true;
}

void exec_tracer_handle_stop(struct exec_tracer *tracer, pid_t pid, int status)
{
    int event = status >> 16;
    long signal = event ? 0 : WSTOPSIG(status);

    if (event == PTRACE_EVENT_EXEC)
        start_program(tracer, pid);
    if (event == PTRACE_EVENT_EXEC || is_cancelled(tracer, pid)) {
        /* This fails if it has just been killed. Then its end is still to be taken. */
        if (ptrace(PTRACE_DETACH, pid, NULL, signal) == 0)
            forget(tracer, pid, event == PTRACE_EVENT_EXEC);
    } else {
        ptrace(event == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP ? PTRACE_LISTEN : PTRACE_CONT, pid,
               NULL, signal);
    }
}

/* Returns whether there was news. A parent learns of a traced child's end only after the tracer has. */
static bool take_news(struct exec_tracer *tracer, pid_t id)
{
    siginfo_t news = {0};

    if (waitid(P_PID, (id_t)id, &news, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 || !news.si_pid)
        return false;
    if (news.si_code == CLD_TRAPPED) {
        /* If it has been killed since, its end is the next news. */
        if (waitid(P_PID, (id_t)id, &news, WSTOPPED | WNOHANG | __WALL) == 0 && news.si_pid)
            exec_tracer_handle_stop(tracer, id, W_STOPCODE(news.si_status));
        return true;
    }
    if (id != tracer->command)
        waitpid(id, NULL, WNOHANG | __WALL);
    forget(tracer, id, true);
    return true;
}

void exec_tracer_update(struct exec_tracer *tracer)
{
    for (guint i = 0; i < tracer->awaited->len;) {
        struct awaited_thread thread = g_array_index(tracer->awaited, struct awaited_thread, i);

        i = take_news(tracer, thread.tid) || (thread.pid != thread.tid && take_news(tracer, thread.pid))
                ? 0
                : i + 1;
    }
}

/* A thread that is still awaited holds the dispatcher's file, so its exec is seen through. The dispatcher
 * then finds the recording over, and starts the program untouched. */
void exec_tracer_free(struct exec_tracer *tracer)
{
    for (uint64_t end = now_ns() + TIME_TO_START; tracer->awaited->len && now_ns() < end; sleep_ms(1))
        exec_tracer_update(tracer);
    for (guint i = 0; i < tracer->awaited->len; i++) {
        pid_t tid = g_array_index(tracer->awaited, struct awaited_thread, i).tid;
        int status = 0;

        if (ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0 && tid != tracer->command &&
            waitpid(tid, &status, __WALL) == tid && WIFSTOPPED(status))
            ptrace(PTRACE_DETACH, tid, NULL, status >> 16 ? 0L : WSTOPSIG(status));
    }
    g_array_unref(tracer->awaited);
    g_free(tracer->first_refusal);
    g_free(tracer->variable);
    g_free(tracer);
}

void exec_tracer_note_start(struct exec_tracer *tracer)
{
    tracer->started++;
}

unsigned exec_tracer_count_starting(const struct exec_tracer *tracer)
{
    return tracer->injected - MIN(tracer->started, tracer->injected);
}

bool exec_tracer_is_waiting(struct exec_tracer *tracer)
{
    return tracer->awaited->len ||
           (exec_tracer_count_starting(tracer) && now_ns() < tracer->last_injection_ns + TIME_TO_START);
}

const char *exec_tracer_first_refusal(const struct exec_tracer *tracer)
{
    return tracer->first_refusal ? tracer->first_refusal : "it ended before its first instruction";
}
