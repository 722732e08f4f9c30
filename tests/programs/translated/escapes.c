/* What makes a process leave its twins, or nearly so. Other threads sleep or compute meanwhile. */
#include "scenario.h"

#include <asm/prctl.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define ON(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(action)
#define INSTALL(...)                                                                                         \
    install((struct sock_filter[]){__VA_ARGS__}, COUNT(((struct sock_filter[]){__VA_ARGS__})))

static const long waits[] = {SYS_read, SYS_poll, SYS_epoll_wait, SYS_pselect6, -1};
static pthread_t threads[COUNT(waits)];
static volatile pid_t tids[COUNT(waits)];
static volatile bool is_over;
static volatile long signals;
static int ends[2];

static void *stand_by(void *argument)
{
    const int for_good = 1000000000;
    long index = (long)argument, result = 1;
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    fd_set files = {0};

    FD_SET(ends[0], &files);
    epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event);
    fesetround(FE_UPWARD);
    tids[index] = gettid();
    if (waits[index] == SYS_read)
        result = read(ends[0], &(char){0}, 1);
    else if (waits[index] == SYS_poll)
        result = poll(&(struct pollfd){ends[0], POLLIN}, 1, for_good);
    else if (waits[index] == SYS_epoll_wait)
        result = epoll_wait(poller, &event, 1, for_good);
    else if (waits[index] == SYS_pselect6)
        result = pselect(ends[0] + 1, &files, NULL, NULL, NULL, NULL);
    while (!is_over)
        continue;
    REQUIRE(result == 1 && fegetround() == FE_UPWARD);
    for (tids[index] = 0;;)
        pause();
}

static void count(int number, siginfo_t *info, void *context)
{
    signals++;
}

static void start_others(void)
{
    REQUIRE(pipe(ends) == 0);
    handle(SIGUSR1, count, 0);
    for (size_t i = 0; i < COUNT(waits); i++) {
        threads[i] = start(stand_by, (void *)i);
        if (waits[i] >= 0)
            await_call(&tids[i], waits[i]);
        while (!tids[i])
            sched_yield();
    }
}

static void finish_others(void)
{
    REQUIRE(write(ends[1], "ab", 2) == 2 && kill(getpid(), SIGUSR1) == 0);
    is_over = true;
    for (size_t i = 0; i < COUNT(waits); i++) {
        while (tids[i] || !signals)
            sched_yield();
    }
}

SCENARIO(generated_code)
{
    struct sigaction old;

    start_others();
    run_generated_code();
    REQUIRE(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_sigaction == count);
    REQUIRE(sigaction(SIGSEGV, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
    finish_others();
}

static void install(struct sock_filter *rules, unsigned short length)
{
    struct sock_fprog filter = {length, rules};

    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

static void install_tight_filter(void)
{
    INSTALL(LOAD(nr), ON(read, ALLOW), ON(write, ALLOW), ON(kill, ALLOW), ON(getpid, ALLOW), ON(poll, ALLOW),
            ON(epoll_wait, ALLOW), ON(pselect6, ALLOW), ON(pause, ALLOW), ON(sched_yield, ALLOW),
            ON(rt_sigreturn, ALLOW), ON(exit_group, ALLOW), RETURN(KILL_PROCESS));
}

SCENARIO(tight_filter)
{
    start_others();
    install_tight_filter();
    finish_others();
}

SCENARIO(filter_after_escape)
{
    start_others();
    run_generated_code();
    install_tight_filter();
    finish_others();
}

static void answer_call(int number, siginfo_t *info, void *context)
{
    REQUIRE((greg_t)info->si_call_addr == ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
    REQUIRE(((const uint16_t *)info->si_call_addr)[-1] == 0x050f);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = 42;
}

SCENARIO(lenient_filter)
{
    start_others();
    handle(SIGSYS, answer_call, 0);
    INSTALL(LOAD(nr), ON(acct, KILL_PROCESS), ON(getsid, TRAP), RETURN(ALLOW));
    REQUIRE(getsid(0) == 42 && system("exit 3") == 3 << 8);
    finish_others();
}

/* Only calls from the 4 GiB around libc may be getppid(). */
SCENARIO(filter_by_address)
{
    INSTALL(LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0), RETURN(ALLOW),
            LOAD(instruction_pointer), BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, (uint32_t)(uintptr_t)getppid),
            BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, 64, 0, 1), RETURN(KILL_PROCESS), RETURN(ALLOW));
    REQUIRE(getppid() > 0);
}

SCENARIO(bad_filter)
{
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, 8) < 0 && errno == EFAULT);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){9, (void *)8}) < 0);
}

SCENARIO(strict_mode)
{
    handle(SIGUSR1, count, 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    syscall(SYS_exit, 0);
}

/* Runs a command under a filter that kills for the system call with the number given. */
SCENARIO(forbid)
{
    INSTALL(LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strtol(arguments[2], NULL, 10), 0, 1),
            RETURN(KILL_PROCESS), RETURN(ALLOW));
    REQUIRE(execv(arguments[3], arguments + 3) == 0);
}

SCENARIO(own_segment)
{
    static long block[] = {42};
    long value = 1;

    start_others();
    REQUIRE(syscall(SYS_arch_prctl, ARCH_GET_GS, &value) == 0 && value == 0);
    REQUIRE(syscall(SYS_arch_prctl, ARCH_SET_GS, block) == 0);
    finish_others();
    __asm__ volatile("mov %%gs:0,%0" : "=r"(value));
    REQUIRE(value == 42);
}

SCENARIO(few_addresses)
{
    const size_t most = 256 << 20;

    start_others();
    REQUIRE(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
    REQUIRE(mmap(NULL, most / 2, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    finish_others();
}

SCENARIO(low_addresses)
{
    const size_t size = 1UL << 30;
    char *memory = mmap((void *)size, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);

    REQUIRE(memory == (char *)size);
    memset(memory + size - (8 << 20), 1, 8 << 20);
}

__asm__(".text; .p2align 12; patched: mov $1,%eax; ret; .p2align 12");
extern int patched(void);

SCENARIO(changed_code)
{
    REQUIRE(patched() == 1 && mprotect((void *)patched, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    ((volatile char *)patched)[1] = 2;
    REQUIRE(patched() == 2);
}

SCENARIO(replaced_code)
{
    for (volatile int expected = 1; expected <= 2; expected++) {
        REQUIRE(patched() == expected);
        memcpy(mmap((void *)patched, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
               "\xb8\2\0\0\0\xc3", 6);
    }
}

#ifndef __clang__
SCENARIO(trampoline)
{
    int sum = 0;
    void add(int number)
    {
        sum += number;
    }
    void (*volatile through_stack)(int) = add;

    for (int i = 0; i < 10; i++)
        through_stack(i);
    REQUIRE(sum == 45);
}
#endif
