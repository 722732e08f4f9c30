/*
 * Seccomp filters that kill the process for any call that the puppet would not make by itself. With -DWRAPPER
 * this is a program, which runs a command under such a filter.
 */
#define _GNU_SOURCE
#include "puppet.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ALLOW(call)                                                                                          \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define LOAD_CALL BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

#define TO_TALK ALLOW(read), ALLOW(write), ALLOW(getpid), ALLOW(gettid), ALLOW(exit_group)
#define TO_START_THREADS_AND_CHILDREN                                                                        \
    ALLOW(clone), ALLOW(clone3), ALLOW(wait4), ALLOW(exit), ALLOW(futex), ALLOW(mmap), ALLOW(mprotect),      \
        ALLOW(munmap), ALLOW(madvise), ALLOW(brk), ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(rseq),  \
        ALLOW(set_robust_list)
#define TO_LOAD                                                                                              \
    ALLOW(execve), ALLOW(access), ALLOW(openat), ALLOW(newfstatat), ALLOW(pread64), ALLOW(close),            \
        ALLOW(arch_prctl), ALLOW(set_tid_address), ALLOW(prlimit64), ALLOW(getrandom)

static struct sock_filter tight[] = {LOAD_CALL, TO_TALK, KILL};
static struct sock_filter threads[] = {LOAD_CALL, TO_TALK, TO_START_THREADS_AND_CHILDREN, KILL};
static struct sock_filter programs[] = {LOAD_CALL, TO_TALK, TO_START_THREADS_AND_CHILDREN, TO_LOAD, KILL};
/* As a container's is: it forbids only what no ordinary program does. */
static struct sock_filter lenient[] = {LOAD_CALL, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_acct, 0, 1), KILL,
                                       BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};

/* Kills for a mapping with these protections. With PROT_EXEC too, it is systemd's MemoryDenyWriteExecute=. */
#define DENY_MAPPINGS(bits)                                                                                  \
    LOAD_CALL, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),                                          \
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 4),                                             \
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),                          \
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1), KILL,    \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
static struct sock_filter no_writable_code[] = {DENY_MAPPINGS(PROT_WRITE | PROT_EXEC)};
/* It looks at an argument that varies: it kills for any file that is to grow past 4 GB. */
static struct sock_filter small_files[] = {
    LOAD_CALL,
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ftruncate, 0, 3),
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1]) + 4),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
    KILL,
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
static struct sock_filter no_listing[] = {LOAD_CALL,
                                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getdents64, 0, 1), KILL,
                                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
static struct sock_filter no_opening[] = {LOAD_CALL, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
                                          KILL, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};

#define PROGRAM(rules) ((struct sock_fprog){sizeof(rules) / sizeof *(rules), rules})

static struct sock_fprog filter_named(const char *name)
{
    if (strstr(name, "tight"))
        return PROGRAM(tight);
    if (strstr(name, "no-writable-code"))
        return PROGRAM(no_writable_code);
    if (strstr(name, "small-files"))
        return PROGRAM(small_files);
    if (strstr(name, "no-listing"))
        return PROGRAM(no_listing);
    if (strstr(name, "no-opening"))
        return PROGRAM(no_opening);
    if (strstr(name, "threads"))
        return PROGRAM(threads);
    return strstr(name, "programs") ? PROGRAM(programs) : PROGRAM(lenient);
}

/* On its own, since the pass takes every prctl in a function for the strictest one there. */
NOINLINE static long enter_strict_mode(void)
{
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
}

NOINLINE static long call_kernel(long number, long first, long second, void *third)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
}

/*
 * "strict", or a filter's name. With "all-" before it, it is for the threads that exist too, and with "bare-"
 * it is installed without libc.
 */
long confine(const char *name)
{
    struct sock_fprog filter = filter_named(name);

    if (is(name, "strict"))
        return enter_strict_mode();
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (strstr(name, "bare-"))
        return call_kernel(opaque(SYS_seccomp), SECCOMP_SET_MODE_FILTER, 0, &filter);
    if (strstr(name, "all-"))
        return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter);
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

#ifdef WRAPPER
int main(int argc, char **argv)
{
    REQUIRE(argc > 2 && confine(argv[1]) == 0);
    REQUIRE(execv(argv[2], argv + 2) == 0);
}
#endif
