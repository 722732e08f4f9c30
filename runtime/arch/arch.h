/*
 * All that the runtime's C code needs from the instruction set.
 *
 * Each instruction set has a folder beside this file, which provides:
 *
 * - a header that defines the functions and structs below, and PAGE_BYTES;
 * - in assembly, the entry points of layout/symbols.h, which call the functions of calls/ and tracing/;
 * - in assembly, the probes (state/module.h), the module's anchor and notes (layout/note.h), the OpenMP stubs
 *   (regions/openmp.h), the wrappers of syscall() and prctl() (start/interpose.h), and the start of a static
 *   program (layout/static_start.h);
 * - a sources.cmake, which lists those files and the compiler's options.
 *
 * The C code was written for x86's strong memory order, in which only a store and a later load can change
 * places. Each comment that says "relies on x86" marks accesses that need more ordering on a weaker machine.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* ---- The kernel ---- */

/* Returns -errno on failure. */
static inline long arch_system_call(long number, long a, long b, long c, long d, long e, long f);
/* The system call behind readlink(), which not every instruction set has under that name. */
static inline long arch_read_link(const char *path, char *text, size_t size);

/* ---- Time ---- */

/* The cycle counter, which runs at a constant rate and which the collector reads too. */
static inline uint64_t arch_cycles(void);
/* Tells the processor that this thread is spinning. */
static inline void arch_spin_hint(void);

/* ---- The counter base ---- */

/*
 * The counter base is a register of each thread that twins add to the address of every counter: see
 * arena/counter_base.h. It starts at 0, and a new thread or a forked child gets a copy of its starter's.
 *
 * This tells whether the processor and the kernel let a program use it. Only constructors may ask.
 */
static inline bool arch_has_counter_base(void);
static inline uintptr_t arch_counter_base(void);
static inline void arch_set_counter_base(uintptr_t base);

/* ---- The thread pointer ---- */

/* These two also work before the C library has set a thread pointer. */
static inline bool arch_has_thread_pointer(void);
static inline void arch_set_thread_pointer(uintptr_t pointer);
/* From the thread pointer to an executable's SYMBOL_THREAD_GATES. It does not read the thread pointer. */
static inline int64_t arch_thread_gates_offset(void);
/* From the thread pointer to glibc's descriptor of the thread, whose address is the pthread_t. */
static inline int64_t arch_pthread_offset(void);

/* ---- The program's registers ---- */

/* As an entry point saved them. It loads them again when it returns, so a handler can change them. */
struct saved_registers;
/* The first six arguments of the function call that the program is about to make, counted from 0. */
static inline long *arch_saved_argument(struct saved_registers *registers, int index);
/* The result of the function that has just returned. */
static inline long arch_saved_result(const struct saved_registers *registers);
/* The number and the first three arguments of the system call that the program is about to make. */
static inline long arch_saved_system_call_number(const struct saved_registers *registers);
static inline const long *arch_saved_system_call_arguments(const struct saved_registers *registers);

/* Entry points do not save the vector registers, so a call of the C library must lie between these two. */
struct vector_registers;
static inline void arch_save_vector_registers(struct vector_registers *saved);
static inline void arch_restore_vector_registers(const struct vector_registers *saved);

/* ---- Only for tracing/, which also needs ARCH_RED_ZONE_WORDS and ARCH_STACK_POINTER_NUMBER ---- */

/* No signal handler can run between its load and its store. It is not atomic between threads. */
static inline void arch_add_uninterrupted(long long *word, int64_t amount);
static inline void arch_zero_words(uintptr_t address, uint64_t count);

#ifdef __x86_64__
#include "arch/x86/x86.h"
#else
#error "runtime/arch/ has no folder for this instruction set"
#endif
