/* Instructions that fault. The handler prints where, and then mends the cause, skips them, or jumps out. */
#define _GNU_SOURCE
#include "../common.h"
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES 4096

static _Alignas(PAGE_BYTES) char pages[2 * PAGE_BYTES];
static char *const guarded = pages + PAGE_BYTES;
static sigjmp_buf way_out;
static volatile enum {
    MEND,
    SKIP,
    JUMP_OUT
} remedy;
static volatile int skipped_bytes;

/* printf() would take most of the steps. */
static void print(uintptr_t number)
{
    char text[9] = {[8] = '\n'};

    for (int i = 0; i < 8; i++)
        text[7 - i] = "0123456789abcdef"[number >> 4 * i & 15];
    opaque(write(STDOUT_FILENO, text, sizeof text));
}

static void handle(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

    print((uintptr_t)registers[REG_RIP]);
    /* A call or a return that finds no stack faults a few bytes lower in a twin. */
    print((uintptr_t)info->si_addr & (remedy == JUMP_OUT ? -128UL : ~0UL));
    if (remedy == JUMP_OUT)
        siglongjmp(way_out, number);
    print((uintptr_t)(registers[REG_RCX] + registers[REG_R11]));
    if (remedy == SKIP)
        registers[REG_RIP] += skipped_bytes;
    else
        mprotect(guarded, PAGE_BYTES, PROT_READ | PROT_WRITE);
}

/* The code finds the guarded page in %rdi, and the end of the one before in %rsi. */
#define FAULT(how, bytes, code)                                                                              \
    do {                                                                                                     \
        char *to = guarded, *from = guarded - 24;                                                            \
        long result = 5;                                                                                     \
                                                                                                             \
        remedy = how;                                                                                        \
        skipped_bytes = bytes;                                                                               \
        mprotect(guarded, PAGE_BYTES, PROT_NONE);                                                            \
        __asm__ volatile("mov $40,%%ecx; mov $11,%%r11d; " code                                              \
                         : "+a"(result), "+D"(to), "+S"(from)                                                \
                         :                                                                                   \
                         : "rcx", "rdx", "r11", "xmm0", "xmm1", "xmm2", "memory");                           \
        print((uintptr_t)result);                                                                            \
    } while (0)

static void nothing(void) {}

NOINLINE static void resume(void)
{
    *(void (**)(void))guarded = nothing;
    FAULT(MEND, 0, "call *(%%rdi); xor %%eax,%%eax");
    FAULT(MEND, 0, "add %%rax,(%%rdi)");
    FAULT(MEND, 0, "lea -200(%%rdi),%%rdi; rep movsb");
    FAULT(MEND, 0, "mov %%rsi,%%rdi; repne scasb; mov %%rcx,%%rax");
    FAULT(MEND, 0, "pcmpeqb %%xmm0,%%xmm0; maskmovdqu %%xmm0,%%xmm0");
}

NOINLINE static void skip(void)
{
    FAULT(SKIP, 2, "mov (%%rdi),%%eax");
    FAULT(SKIP, 2, "jmp *(%%rdi)");
    FAULT(SKIP, 2, "call *(%%rdi)");
    FAULT(SKIP, 2, "mov %%rsi,%%rdi; rep stosb");
    FAULT(SKIP, 2, "xor %%edx,%%edx; div %%edx");
    FAULT(SKIP, 2, "ud2");
    FAULT(SKIP, 1, "hlt");
    FAULT(SKIP, 0, "int3");
}

NOINLINE static void jump_out(void)
{
    if (!sigsetjmp(way_out, 1))
        FAULT(JUMP_OUT, 0, "1: incb (%%rsi); inc %%rsi; jmp 1b");
    if (!sigsetjmp(way_out, 1))
        FAULT(JUMP_OUT, 0, "ud2");
    if (!sigsetjmp(way_out, 1))
        FAULT(JUMP_OUT, 0, "lea 64(%%rdi),%%rsp; call 1f; 1:");
    if (!sigsetjmp(way_out, 1))
        FAULT(JUMP_OUT, 0, "lea 64(%%rdi),%%rsp; ret");
}

int main(void)
{
    static const int numbers[] = {SIGSEGV, SIGFPE, SIGILL, SIGTRAP};
    static char spare_stack[1 << 16];
    /* A single step while SIGTRAP is blocked would remove its handler. */
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_ONSTACK};

    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaction(numbers[i], &action, NULL);
    resume();
    skip();
    jump_out();
    return 0;
}
