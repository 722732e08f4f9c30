/* What signal handlers see and do. */
#include "scenario.h"

#include <fenv.h>
#include <poll.h>
#include <setjmp.h>
#include <sys/time.h>
#include <ucontext.h>

#define REGISTERS(context) (((ucontext_t *)(context))->uc_mcontext.gregs)

extern const char __executable_start[], etext[], at_load[], at_trap[], at_breakpoint[], at_call[];
static volatile long calls, seen_pc, seen_address;
static volatile pid_t sleeper;
static sigjmp_buf way_back;
static char signal_stack[1 << 17];

static bool is_blocked(int number)
{
    sigset_t mask;

    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, number);
}

static void change_mask(int how, int number)
{
    sigset_t mask;

    sigemptyset(&mask);
    sigaddset(&mask, number);
    pthread_sigmask(how, &mask, NULL);
}

static void use_signal_stack(int flags)
{
    REQUIRE(sigaltstack(&(stack_t){signal_stack, flags, sizeof signal_stack}, NULL) == 0);
}

static void set_timer(long microseconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

static void count(int number, siginfo_t *info, void *context)
{
    calls++;
}

/* Each of the instructions that fault has two bytes. */
static void skip(int number, siginfo_t *info, void *context)
{
    seen_pc = REGISTERS(context)[REG_RIP];
    seen_address = (long)info->si_addr;
    REGISTERS(context)[REG_RIP] += number == SIGTRAP ? 0 : 2;
    REGISTERS(context)[REG_RAX] = REGISTERS(context)[REG_R11] + REGISTERS(context)[REG_RCX];
}

#define FAULT(label, instruction)                                                                            \
    ({                                                                                                       \
        long result = 8;                                                                                     \
        __asm__ volatile("mov $40,%%r11; mov $2,%%rcx; " #label ": " instruction                             \
                         : "+a"(result)                                                                      \
                         :                                                                                   \
                         : "rcx", "r11", "memory");                                                          \
        result;                                                                                              \
    })

SCENARIO(faults)
{
    handle(SIGSEGV, skip, 0);
    handle(SIGILL, skip, 0);
    handle(SIGTRAP, skip, 0);
    REQUIRE(FAULT(at_load, "mov (%%rax),%%eax") == 42 && seen_pc == (long)at_load && seen_address == 8);
    REQUIRE(FAULT(at_call, "call *(%%rax)") == 42 && seen_pc == (long)at_call && seen_address == 8);
    REQUIRE(FAULT(at_trap, "ud2") == 42 && seen_pc == (long)at_trap && seen_address == seen_pc);
    REQUIRE(FAULT(at_breakpoint, "int3") == 42 && seen_pc == (long)at_breakpoint + 1);
}

static void jump_back(int number, siginfo_t *info, void *context)
{
    seen_pc = REGISTERS(context)[REG_RIP];
    siglongjmp(way_back, 1);
}

SCENARIO(null_call)
{
    static void (*volatile nowhere)(void);

    handle(SIGSEGV, jump_back, 0);
    if (!sigsetjmp(way_back, 1))
        nowhere(); // NOLINT(clang-analyzer-core.CallAndMessage): under test
    REQUIRE(seen_pc == 0);
}

NOINLINE static long descend(long depth)
{
    static long (*volatile again)(long) = descend;
    volatile long kept = depth;

    return (depth & 1 ? again(depth + 1) : depth < 0 ? 0 : descend(depth + 1)) + kept;
}

static void *overflow(void *unused)
{
    use_signal_stack(0);
    for (volatile int round = 0; round < 8; round++) {
        escape(__builtin_alloca(16));
        if (!sigsetjmp(way_back, 1))
            descend(0);
        REQUIRE(seen_pc >= (long)__executable_start && seen_pc < (long)etext);
    }
    return NULL;
}

SCENARIO(stack_overflow)
{
    handle(SIGSEGV, jump_back, SA_ONSTACK);
    overflow(NULL);
    pthread_join(start(overflow, NULL), NULL);
}

static void nest(int number, siginfo_t *info, void *context)
{
    volatile long mine = ++calls;

    REQUIRE((size_t)((char *)&mine - signal_stack) < sizeof signal_stack && !is_blocked(number));
    if (mine % 4)
        raise(number);
    REQUIRE(mine <= calls && calls % 4 == 0);
}

SCENARIO(nested)
{
    const int disarms = (int)(1U << 31);
    stack_t after;

    handle(SIGUSR1, nest, SA_ONSTACK | SA_NODEFER);
    use_signal_stack(0);
    raise(SIGUSR1);
    use_signal_stack(disarms);
    raise(SIGUSR1);
    REQUIRE(calls == 8 && sigaltstack(NULL, &after) == 0 && after.ss_size == sizeof signal_stack);
}

static void take_value(int number, siginfo_t *info, void *context)
{
    REQUIRE(info->si_value.sival_int == calls++ && is_blocked(number) && !is_blocked(SIGUSR1));
}

SCENARIO(queued)
{
    handle(SIGRTMIN, take_value, 0);
    change_mask(SIG_BLOCK, SIGRTMIN);
    for (int i = 0; i < 100; i++)
        sigqueue(getpid(), SIGRTMIN, (union sigval){i});
    change_mask(SIG_UNBLOCK, SIGRTMIN);
    REQUIRE(calls == 100);
}

static void check_masks(int number, siginfo_t *info, void *context)
{
    REQUIRE(is_blocked(SIGUSR2) && !is_blocked(SIGHUP));
    REQUIRE(sigismember(&((ucontext_t *)context)->uc_sigmask, SIGHUP));
}

SCENARIO(waiting_masks)
{
    sigset_t waiting;

    sigemptyset(&waiting);
    sigaddset(&waiting, SIGUSR2);
    handle(SIGUSR1, check_masks, 0);
    change_mask(SIG_BLOCK, SIGUSR1);
    change_mask(SIG_BLOCK, SIGHUP);
    REQUIRE(raise(SIGUSR1) == 0 && sigsuspend(&waiting) < 0 && errno == EINTR);
    REQUIRE(raise(SIGUSR1) == 0 && ppoll(NULL, 0, NULL, &waiting) < 0 && errno == EINTR);
    REQUIRE(raise(SIGUSR1) == 0 && pselect(0, NULL, NULL, NULL, NULL, &waiting) < 0 && errno == EINTR);
    REQUIRE(is_blocked(SIGUSR1) && is_blocked(SIGHUP) && !is_blocked(SIGUSR2));
}

static void *read_byte(void *file)
{
    sleeper = gettid();
    return (void *)read(*(int *)file, &(char){0}, 1);
}

SCENARIO(restart)
{
    for (int restarts = 0; restarts < 2; restarts++) {
        int ends[2];
        void *result;

        calls = sleeper = 0;
        handle(SIGUSR1, count, restarts ? SA_RESTART : 0);
        REQUIRE(pipe(ends) == 0);
        pthread_t thread = start(read_byte, ends);

        await_call(&sleeper, SYS_read);
        for (pthread_kill(thread, SIGUSR1); !calls;)
            sched_yield();
        REQUIRE(write(ends[1], "", 1) == 1 && pthread_join(thread, &result) == 0);
        REQUIRE((long)result == (restarts ? 1 : -1));
    }
}

SCENARIO(actions)
{
    struct sigaction old;

    REQUIRE(sigaction(SIGSEGV, NULL, &old) == 0 && old.sa_handler == SIG_DFL && old.sa_flags == 0);
    REQUIRE(!sigismember(&old.sa_mask, SIGHUP));
    handle(SIGUSR1, count, SA_RESETHAND);
    REQUIRE(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_sigaction == count);
    REQUIRE(!sigismember(&old.sa_mask, SIGHUP) && raise(SIGUSR1) == 0 && calls == 1);
    REQUIRE(sigaction(SIGUSR1, NULL, &old) == 0 && old.sa_handler == SIG_DFL);
    REQUIRE(!sigismember(&old.sa_mask, SIGHUP));
    REQUIRE(syscall(SYS_rt_sigaction, SIGUSR1, 8, NULL, 8) < 0 && errno == EFAULT);
    REQUIRE(signal(SIGABRT, SIG_IGN) == SIG_DFL && raise(SIGABRT) == 0 &&
            signal(SIGABRT, SIG_DFL) == SIG_IGN);
}

static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static double compute(void)
{
    int numbers[200];
    double sum = 0;

    for (int i = 0; i < 200; i++)
        numbers[i] = i * 7919 % 211;
    qsort(numbers, 200, sizeof *numbers, compare);
    for (int i = 0; i < 200; i++)
        sum = sum / 3 + numbers[i];
    return sum;
}

static void disturb(int number, siginfo_t *info, void *context)
{
    REQUIRE(fegetround() == FE_TONEAREST && compute() > 0);
    calls++;
}

/* The signals come at any place: in twins, and in the dispatcher, which the system calls lead into. */
static void *endure(void *unused)
{
    fesetround(FE_UPWARD);
    for (double expected = compute(); calls < 2000;) {
        REQUIRE(compute() == expected);
        munmap(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), PAGE);
        handle(SIGUSR1, count, 0);
    }
    return NULL;
}

SCENARIO(storm)
{
    use_signal_stack(0);
    handle(SIGALRM, disturb, SA_ONSTACK);
    set_timer(150);
    pthread_t thread = start(endure, NULL);

    endure(NULL);
    pthread_join(thread, NULL);
    set_timer(0);
}

static void *do_nothing(void *unused)
{
    return NULL;
}

SCENARIO(storm_of_children)
{
    handle(SIGALRM, count, SA_RESTART);
    set_timer(500);
    for (int i = 0; i < 40; i++) {
        pid_t child = i % 2 ? fork() : vfork();

        if (child == 0)
            _exit(0);
        REQUIRE(status_of(child) == 0 && pthread_join(start(do_nothing, NULL), NULL) == 0);
        REQUIRE(execl("/dev/null", "", NULL) < 0 && errno == EACCES);
    }
    set_timer(0);
}

static void fork_here(int number, siginfo_t *info, void *context)
{
    sleeper = fork();
}

SCENARIO(fork_in_handler)
{
    use_signal_stack(0);
    handle(SIGUSR1, fork_here, SA_ONSTACK);
    raise(SIGUSR1);
    REQUIRE(!is_blocked(SIGUSR1));
    if (sleeper == 0)
        _exit(0);
    REQUIRE(status_of(sleeper) == 0);
}

SCENARIO(single_steps)
{
    handle(SIGTRAP, count, 0);
    __asm__ volatile(
        "pushf; orl $0x100,(%%rsp); popf; nop; jmp 1f; 1: nop; pushf; andl $~0x100,(%%rsp); popf" ::
            : "memory");
    REQUIRE(calls == 6);
}

#ifdef __GLIBC__
static ucontext_t contexts[2];

static void fiber(void)
{
    for (int i = 0; i < 1000; i++) {
        calls++;
        swapcontext(&contexts[1], &contexts[0]);
    }
}

SCENARIO(fibers)
{
    getcontext(&contexts[1]);
    contexts[1].uc_stack = (stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
    contexts[1].uc_link = &contexts[0];
    makecontext(&contexts[1], fiber, 0);
    for (int i = 0; i <= 1000; i++)
        swapcontext(&contexts[0], &contexts[1]);
    REQUIRE(calls == 1000);
}
#endif
