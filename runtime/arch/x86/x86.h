/* The x86-64 side of arch/arch.h, which describes each function. The counter base is the GS base, the thread
 * pointer is the FS base, and the cycle counter is the time stamp counter. */
#pragma once

#include "layout/symbols.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <immintrin.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#define PAGE_BYTES 4096UL

#define ARCH_RED_ZONE_WORDS 16
#define ARCH_STACK_POINTER_NUMBER 4

static inline long arch_system_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    long result;

    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return result;
}

static inline long arch_read_link(const char *path, char *text, size_t size)
{
    return arch_system_call(SYS_readlink, (long)path, (long)text, (long)size, 0, 0, 0);
}

static inline uint64_t arch_cycles(void)
{
    return __builtin_ia32_rdtsc();
}

static inline void arch_spin_hint(void)
{
    __builtin_ia32_pause();
}

static inline bool arch_has_counter_base(void)
{
    return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
}

#ifdef RUNTIME_IN_DISPATCHER
/* The register itself is the dispatcher's: see dispatcher/sets.h. */
uintptr_t *dispatcher_runtime_base(void);
#define READ_COUNTER_BASE() (*dispatcher_runtime_base())
#define WRITE_COUNTER_BASE(base) (*dispatcher_runtime_base() = (base))
#else
#define READ_COUNTER_BASE _readgsbase_u64
#define WRITE_COUNTER_BASE _writegsbase_u64
#endif

static inline uintptr_t arch_counter_base(void)
{
    return READ_COUNTER_BASE();
}

static inline void arch_set_counter_base(uintptr_t base)
{
    WRITE_COUNTER_BASE(base);
}

static inline bool arch_has_thread_pointer(void)
{
    uintptr_t pointer = 0;

    arch_system_call(SYS_arch_prctl, ARCH_GET_FS, (long)&pointer, 0, 0, 0, 0);
    return pointer != 0;
}

static inline void arch_set_thread_pointer(uintptr_t pointer)
{
    arch_system_call(SYS_arch_prctl, ARCH_SET_FS, (long)pointer, 0, 0, 0, 0);
}

static inline int64_t arch_thread_gates_offset(void)
{
    int64_t offset;

    __asm__("mov $" SYMBOL_NAME(SYMBOL_THREAD_GATES) "@tpoff, %0" : "=r"(offset));
    return offset;
}

static inline int64_t arch_pthread_offset(void)
{
    return 0;
}

/* From the lowest address up, as the macro entry_point in macros.inc pushes them. */
struct saved_registers {
    long r9;
    long r8;
    long arguments[4]; /* rdi, rsi, rdx, rcx */
    long rax;
};

static inline long *arch_saved_argument(struct saved_registers *registers, int index)
{
    return index == 5 ? &registers->r9 : index == 4 ? &registers->r8 : &registers->arguments[index];
}

static inline long arch_saved_result(const struct saved_registers *registers)
{
    return registers->rax;
}

static inline long arch_saved_system_call_number(const struct saved_registers *registers)
{
    return registers->rax;
}

static inline const long *arch_saved_system_call_arguments(const struct saved_registers *registers)
{
    return registers->arguments;
}

struct vector_registers {
    _Alignas(16) char bytes[512];
};

static inline void arch_save_vector_registers(struct vector_registers *saved)
{
    __asm__ volatile("fxsave64 %0" : "=m"(*saved));
}

static inline void arch_restore_vector_registers(const struct vector_registers *saved)
{
    __asm__ volatile("fxrstor64 %0" : : "m"(*saved));
}

static inline void arch_add_uninterrupted(long long *word, int64_t amount)
{
    __asm__ volatile("addq %1, %0" : "+m"(*word) : "r"(amount));
}

static inline void arch_zero_words(uintptr_t address, uint64_t count)
{
    __asm__ volatile("rep stosq" : "+D"(address), "+c"(count) : "a"(0UL) : "memory");
}
