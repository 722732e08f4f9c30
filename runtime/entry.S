/* The runtime's entry points and its probes. */
#include "layout/arch.h"
#include "layout/note.h"
#include "layout/symbols.h"
#include "layout/transfers.h"
#include "quiet.h"

#include <asm/unistd.h>

.macro function name
    .section NOTE_TWIN_SECTION, "ax", @progbits
    .p2align 4
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end_function name
    .cfi_endproc
    .size \name, . - \name
.endm

/* Calls `handler`(r11, r10, return address, saved registers) by the convention of layout/symbols.h. */
.macro entry_point name, handler
function \name
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    push %\register
    .endr
    and $-16, %rsp
    mov %r11, %rdi
    mov %r10, %rsi
    mov 8(%rbp), %rdx
    lea -56(%rbp), %rcx
    call \handler
    test %al, %al
    lea -72(%rbp), %rsp
    .irp register, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp
    pop %\register
    .endr
    .cfi_def_cfa %rsp, 8
    ret
end_function \name
.endm

    .section NOTE_TWIN_SECTION, "ax", @progbits
    .globl __dbmbpf_entries_start, __dbmbpf_entries_end
    .hidden __dbmbpf_entries_start, __dbmbpf_entries_end
__dbmbpf_entries_start:
entry_point SYMBOL_ROUTE, __dbmbpf_events_route
entry_point SYMBOL_EVENT, __dbmbpf_events_handle
entry_point __dbmbpf_begin_named_in_full, __dbmbpf_steady_begin_named
entry_point __dbmbpf_begin_in_full, __dbmbpf_steady_begin
entry_point __dbmbpf_end_in_full, __dbmbpf_steady_end
entry_point SYMBOL_UNWIND, __dbmbpf_regions_unwind
entry_point SYMBOL_CLOCK, __dbmbpf_clock_check
entry_point __dbmbpf_transfer_in_full, __dbmbpf_transfers_add

/* Hands over all registers, in the processor's numbering. */
function SYMBOL_TRACE
    .irp register, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rax, rbx, rdx, rcx, rax
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    .cfi_rel_offset %rbp, 5 * 8
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    and $-16, %rsp
    mov %r11, %rdi
    mov %r10, %rsi
    mov %rbp, %rdx
    call __dbmbpf_tracing_sync
    test %al, %al
    mov %rbp, %rsp
    .cfi_def_cfa_register %rsp
    .irp register, rax, rcx, rdx, rbx, rax, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    ret
end_function SYMBOL_TRACE

/*
 * Dormant markers are on the hot paths of programs that nobody is recording, so the simple cases are here. They
 * do not make the thread busy. Instead they look, once they are done, whether a signal handler came between.
 * Label 9 gives up, and leaves the marker to `in_full`.
 */
#ifdef RUNTIME_IN_EXECUTABLE
#define THREAD(field) %fs:__dbmbpf_executable_thread@tpoff + field
#define OPEN(field, offset) %fs:__dbmbpf_executable_thread@tpoff + THREAD_OPEN + field(offset)
#define RETURN_ADDRESS (%rsp)
.macro find_thread
.endm
.macro leave_by instruction:vararg
    \instruction
.endm
#else
#define THREAD(field) field(%rdx)
#define OPEN(field, offset) THREAD_OPEN + field(%rdx, offset)
#define RETURN_ADDRESS 8(%rsp)
.macro find_thread
    push %rdx
    .cfi_adjust_cfa_offset 8
    mov SYMBOL_MODULE + MODULE_THREAD_WORD_OFFSET(%rip), %rdx
    test %rdx, %rdx
    jz 9f
    mov %fs:(%rdx), %rdx
    cmp $(THREAD_TURNED_AWAY), %rdx
    jbe 9f
.endm
.macro leave_by instruction:vararg
    pop %rdx
    .cfi_adjust_cfa_offset -8
    \instruction
    .cfi_adjust_cfa_offset 8
.endm
#endif

#define TOP(field, offset) OPEN(field - (1 << OPEN_SIZE_BITS), offset)

/* Leaves the depth in %r9. */
.macro start_quietly name
    .section NOTE_TWIN_SECTION, "ax", @progbits
    .p2align 6
function \name
    find_thread
    mov SYMBOL_GATE(%rip), %r8
    cmp THREAD(THREAD_QUIET_BELOW), %r8
    jae 9f
    mov THREAD(THREAD_DEPTH), %r9d
.endm

.macro finish_quietly name, in_full
9:  leave_by jmp \in_full
end_function \name
.endm

.macro begin_quietly name, in_full, flags
start_quietly \name
    test %r9d, %r9d
    jnz 3f
    /* So that the stores need not wait for the last marker's. */
    xor %r9d, %r9d
    /* The frame goes first: a handler that uses the entry from here on leaves another there. */
1:  mov %r10, OPEN(OPEN_FRAME, %r9)
    .if \flags
    movabs $(RUN_TIME_REGION), %r8
    mov %r8, OPEN(OPEN_REGION, %r9)
    .else
    mov %r11, OPEN(OPEN_REGION, %r9)
    .endif
    mov RETURN_ADDRESS, %r8d
    lea \flags(, %r8, 1 << ORIGIN_SITE_SHIFT), %r8d
    mov %r8, OPEN(OPEN_ORIGIN, %r9)
    lea (1 << OPEN_SIZE_BITS)(%r9), %r8d
    shr $(OPEN_SIZE_BITS), %r8d
    mov %r8d, THREAD(THREAD_DEPTH)
    cmp %r10, OPEN(OPEN_FRAME, %r9)
    jne 2f
    cmpq $0, THREAD(THREAD_QUIET_BELOW)
    je 2f
    xor %r8d, %r8d
    leave_by ret
2:  shr $(OPEN_SIZE_BITS), %r9d
    mov %r9d, THREAD(THREAD_DEPTH)
    jmp 9f
3:  cmp $(THREAD_OWN_DEPTH), %r9d
    jae 9f
    shl $(OPEN_SIZE_BITS), %r9d
    mov %r9d, %r8d
    /* A region in a deeper frame, or perhaps this same one in this frame, was left without its END. */
4:  cmp %r10, TOP(OPEN_FRAME, %r8)
    ja 1b
    jb 9f
    .if \flags
    testb $\flags, TOP(OPEN_ORIGIN, %r8)
    jnz 9f
    .else
    cmp %r11, TOP(OPEN_REGION, %r8)
    je 9f
    .endif
    sub $(1 << OPEN_SIZE_BITS), %r8d
    jmp 4b
finish_quietly \name, \in_full
.endm

begin_quietly SYMBOL_BEGIN, __dbmbpf_begin_in_full, 0
begin_quietly SYMBOL_BEGIN_NAMED, __dbmbpf_begin_named_in_full, ORIGIN_NAMED_AT_RUN_TIME

start_quietly SYMBOL_END
    lea -1(%r9), %r8d
    shl $(OPEN_SIZE_BITS), %r9d
    cmp %r10, TOP(OPEN_FRAME, %r9)
    jne 9f
    cmp %r11, TOP(OPEN_REGION, %r9)
    jne 9f
    testb $(ORIGIN_LENT), TOP(OPEN_ORIGIN, %r9)
    jnz 9f
    mov %r8d, THREAD(THREAD_DEPTH)
    cmpq $0, THREAD(THREAD_QUIET_BELOW)
    je 1f
    xor %r8d, %r8d
    leave_by ret
1:  leave_by jmp SYMBOL_ROUTE
finish_quietly SYMBOL_END, __dbmbpf_end_in_full

/* Counts a pair that is in the thread's table already. %r10 has its key, %r9 the table, %r8 the pair's offset. */
    .p2align 6
function SYMBOL_RETURN
    mov 8(%rsp), %r11
    .globl SYMBOL_TRANSFER
    .hidden SYMBOL_TRANSFER
SYMBOL_TRANSFER:
    mov (%rsp), %r10
    shl $32, %r10
    add SYMBOL_MODULE + MODULE_TRANSFER_TAG(%rip), %r10
#ifdef RUNTIME_IN_EXECUTABLE
    mov THREAD(THREAD_SLOT), %r10w
    mov THREAD(THREAD_TRANSFERS), %r9
#else
    mov SYMBOL_MODULE + MODULE_THREAD_WORD_OFFSET(%rip), %r9
    mov %fs:(%r9), %r9
    cmp $(THREAD_TURNED_AWAY), %r9
    jbe 2f
    mov THREAD_SLOT(%r9), %r10w
    mov THREAD_TRANSFERS(%r9), %r9
#endif
    test %r9, %r9
    jz __dbmbpf_transfer_in_full
    lea (%r10, %r11), %r8
    imul .Lhash_factor(%rip), %r8
    shr $(64 - TRANSFER_BUCKET_BITS), %r8
    mov TABLE_BUCKETS(%r9, %r8, 4), %r8d
1:  cmp %r10, PAIR_KEY(%r9, %r8)
    jne 3f
    cmp %r11, PAIR_TARGET(%r9, %r8)
    jne 3f
    mov PAIR_FIRST_OF_SITE(%r9, %r8), %r10d
    cmp %r11, PAIR_LAST_TARGET(%r9, %r10)
    mov %r11, PAIR_LAST_TARGET(%r9, %r10)
    lea 8(%r8), %r10
    cmove %r10, %r8
    incq PAIR_COUNTS(%r9, %r8)
2:  ret
3:  test %r8d, %r8d
    jz __dbmbpf_transfer_in_full
    mov PAIR_NEXT(%r9, %r8), %r8d
    jmp 1b
end_function SYMBOL_RETURN
__dbmbpf_entries_end:

    .section .rodata.cst8, "aM", @progbits, 8
    .p2align 3
.Lhash_factor:
    .quad TRANSFER_HASH_FACTOR

#ifdef RUNTIME_IN_EXECUTABLE
entry_point __dbmbpf_before_call, __dbmbpf_sandbox_before_call

/* See interpose.c. These jump on rather than call, since a clone may come back on another stack. */
.macro interpose name
    .weak \name
    .type \name, @function
function __dbmbpf_\name
\name:
    endbr64
.endm

.macro pass_on name, first, second, third
    .irp argument, \third, \second, \first
    push %\argument
    .cfi_adjust_cfa_offset 8
    .endr
    mov %rsp, %r10
    call __dbmbpf_before_call
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    jmp *__dbmbpf_next_\name(%rip)
end_function __dbmbpf_\name
.endm

interpose prctl
    mov $(__NR_prctl), %r11d
pass_on prctl, rdi, rsi, rdx

interpose syscall
    mov %rdi, %r11
    cmp $(__NR_prctl), %rdi
    je 1f
    cmp $(__NR_seccomp), %rdi
    je 1f
    jmp *__dbmbpf_next_syscall(%rip)
1:
pass_on syscall, rsi, rdx, rcx
#endif

/* A USDT probe. The nop has one byte, since some kernels refuse a uprobe on a longer one. */
.macro probe name, semaphore, spares
function __dbmbpf_probe_\name
    nop
    ret
    .fill \spares, 1, 0x90
end_function __dbmbpf_probe_\name
    .section .note.stapsdt, "", @note
    .p2align 2
    .long 2f - 1f, 4f - 3f, 3
1:  .asciz "stapsdt"
2:  .p2align 2
3:  .quad __dbmbpf_probe_\name, _.stapsdt.base, \semaphore
    .asciz "dbmbpf", "\name", "8@%rdi 4@%esi 4@%edx"
4:  .p2align 2
.endm

probe enter, SYMBOL_GATE, NOTE_SPARE_PROBES
probe exit, 0, 0

    .section .stapsdt.base, "aG", @progbits, .stapsdt.base, comdat
    .weak _.stapsdt.base
    .hidden _.stapsdt.base
_.stapsdt.base:
    .byte 0

    .section .note.GNU-stack, "", @progbits
