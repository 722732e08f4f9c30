#include "arch/injection.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#define CODE_SEGMENT_64 0x33

/* The arguments of mmap() are in their registers. runtime/dispatcher/x86/switch.S goes on from here. */
static const uint8_t start_code[40] = {
    0xb8, 9,    0,    0, 0, /* mov $SYS_mmap,%eax */
    0x0f, 0x05,             /* syscall */
    0x48, 0x85, 0xc0,       /* test %rax,%rax */
    0x78, 5,                /* js 1f */
    0x48, 0x01, 0xd8,       /* add %rbx,%rax */
    0xff, 0xe0,             /* jmp *%rax */
    0x44, 0x89, 0xc7,       /* 1: mov %r8d,%edi */
    0xb8, 3,    0,    0, 0, /* mov $SYS_close,%eax */
    0x0f, 0x05,             /* syscall */
    0x31, 0xd2,             /* xor %edx,%edx */
    0x41, 0xff, 0xe4,       /* jmp *%r12 */
};

/* `size` is a multiple of a word. Fails unless all that it overwrites is zeros. */
static bool write_over_zeros(pid_t tid, uint64_t address, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size; done += sizeof(long)) {
        long word;

        memcpy(&word, (const char *)bytes + done, sizeof word);
        errno = ENOSPC;
        if (ptrace(PTRACE_PEEKDATA, tid, address + done, NULL) != 0 ||
            ptrace(PTRACE_POKEDATA, tid, address + done, word) != 0)
            return false;
    }
    return true;
}

bool injection_make(pid_t tid, const struct injection *injection, GError **error)
{
    struct user_regs_struct registers;
    size_t text_size = (strlen(injection->variable) / sizeof(long) + 1) * sizeof(long);
    g_autofree char *text = g_strndup(injection->variable, text_size);

    if (ptrace(PTRACE_GETREGS, tid, NULL, &registers) != 0)
        return fail_errno(error, errno, "cannot read its registers");
    if (registers.cs != CODE_SEGMENT_64)
        return fail(error, DBMBPF_ERROR_FOREIGN, "it is a 32-bit program");
    registers.r12 = registers.rip;
    registers.r13 = registers.rsp - text_size;
    registers.rip = injection->vdso.end - sizeof start_code;
    registers.rbx = injection->entry;
    registers.rdi = registers.r9 = 0;
    registers.rsi = injection->size;
    registers.rdx = PROT_READ | PROT_EXEC;
    registers.r10 = MAP_PRIVATE;
    registers.r8 = (unsigned)injection->file;
    return (write_over_zeros(tid, registers.rip, start_code, sizeof start_code) &&
            write_over_zeros(tid, registers.r13, text, text_size) &&
            ptrace(PTRACE_SETREGS, tid, NULL, &registers) == 0) ||
           fail_errno(error, errno, "cannot write to its vDSO and stack");
}
