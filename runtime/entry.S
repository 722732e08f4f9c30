/* The runtime's entry points, its probes, and the note that describes the module. */
#include "layout/note.h"
#include "layout/symbols.h"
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
    lea -40(%rbp), %rcx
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

entry_point SYMBOL_ROUTE, __dbmbpf_events_route
entry_point SYMBOL_EVENT, __dbmbpf_events_handle
entry_point SYMBOL_BEGIN_NAMED, __dbmbpf_regions_begin_named
entry_point __dbmbpf_begin_in_full, __dbmbpf_regions_begin
entry_point __dbmbpf_end_in_full, __dbmbpf_regions_end
entry_point SYMBOL_UNWIND, __dbmbpf_regions_unwind

/*
 * Dormant markers are on the hot paths of programs that nobody is recording, so the simple cases are here.
 * Between these two macros the thread is busy, %rax points to its struct, and %ecx is its depth.
 */
.macro start_quietly name
function \name
    push %rax
    .cfi_adjust_cfa_offset 8
    push %rcx
    .cfi_adjust_cfa_offset 8
    mov SYMBOL_MODULE + MODULE_THREAD_WORD_OFFSET(%rip), %rax
    test %rax, %rax
    jz 9f
    mov %fs:(%rax), %rax
    cmp $(THREAD_TURNED_AWAY), %rax
    jbe 9f
    cmpq $0, THREAD_BUSY(%rax)
    jne 9f
    mov %r10, THREAD_BUSY(%rax)
    mov SYMBOL_GATE(%rip), %rcx
    cmp THREAD_QUIET_BELOW(%rax), %rcx
    jae 8f
    mov THREAD_DEPTH(%rax), %ecx
.endm

.macro restore_registers
    pop %rcx
    .cfi_adjust_cfa_offset -8
    pop %rax
    .cfi_adjust_cfa_offset -8
.endm

/* Label 8 gives up, and leaves the marker to `in_full`. */
.macro finish_quietly name, in_full
    xor %ecx, %ecx
    mov %rcx, THREAD_BUSY(%rax)
    restore_registers
    ret
    .cfi_adjust_cfa_offset 16
8:  movq $0, THREAD_BUSY(%rax)
9:  restore_registers
    jmp \in_full
end_function \name
.endm

#define NEXT(field) THREAD_OPEN + field(%rax, %rcx)
#define TOP(field) THREAD_OPEN - OPEN_SIZE + field(%rax, %rcx)

start_quietly SYMBOL_BEGIN
    cmp $(THREAD_OWN_DEPTH), %ecx
    jae 8f
    imul $(OPEN_SIZE), %ecx, %ecx
    mov %r11, NEXT(OPEN_REGION)
    mov %r10, NEXT(OPEN_FRAME)
    push 16(%rsp)
    .cfi_adjust_cfa_offset 8
    pop NEXT(OPEN_SITE)
    .cfi_adjust_cfa_offset -8
    movq $0, NEXT(OPEN_SET_AND_FLAGS)
    /* A region in a deeper frame, or this same one in this frame, was left without its END. */
    jrcxz 2f
1:  cmp %r10, TOP(OPEN_FRAME)
    ja 2f
    jb 8f
    cmp %r11, TOP(OPEN_REGION)
    je 8f
    sub $(OPEN_SIZE), %ecx
    jnz 1b
2:  incl THREAD_DEPTH(%rax)
finish_quietly SYMBOL_BEGIN, __dbmbpf_begin_in_full

start_quietly SYMBOL_END
    imul $(OPEN_SIZE), %ecx, %ecx
    jrcxz 8f
    cmp %r10, TOP(OPEN_FRAME)
    jne 8f
    cmp %r11, TOP(OPEN_REGION)
    jne 8f
    /* A signal handler that caught an exception may have closed it meanwhile. */
    subl $1, THREAD_DEPTH(%rax)
    adcl $0, THREAD_DEPTH(%rax)
finish_quietly SYMBOL_END, __dbmbpf_end_in_full

#ifdef RUNTIME_IN_EXECUTABLE
entry_point __dbmbpf_before_call, __dbmbpf_sandbox_before_call

/* See interpose.c. These jump on rather than call, since a clone may come back on another stack. */
.macro interpose name
    .weak \name
    .type \name, @function
function __dbmbpf_\name
\name:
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

/* A launch maps another page over this one, so nothing else may be on it. */
    .section .probes, "aw", @progbits
    .p2align 12
    .globl SYMBOL_GATE
    .hidden SYMBOL_GATE
SYMBOL_GATE:
    .zero 4096

    .irp flag, FLAG_HAS_MARKERS, FLAG_USES_GS
    .section \flag, "aR", @progbits
    .byte 0
    .hidden __stop_\flag
    .endr

/* One counter of the runtime's own makes sure that the section is there. */
    .section NOTE_COUNTER_SECTION, "awR", @nobits
    .p2align 3
    .zero 8
    .hidden __start_dbmbpf_counters, __stop_dbmbpf_counters

/* Linkers put this right after the counters. A stray twin whose GS base is a loan's number ends up here. */
    .section dbmbpf_slack, "awR", @nobits
    .globl __dbmbpf_slack
    .hidden __dbmbpf_slack
__dbmbpf_slack:
    .zero 1024

/* struct note_module */
    .section NOTE_MODULE_SECTION, "a", @note
    .p2align 2
    .long 2f - 1f, 4f - 3f, NOTE_MODULE
1:  .asciz NOTE_OWNER
2:  .p2align 2
3:  .long LAYOUT_VERSION
    .irp target, SYMBOL_GATE, SYMBOL_MODULE, __start_dbmbpf_counters, __stop_dbmbpf_counters, \
        __dbmbpf_probe_enter, __dbmbpf_probe_exit, FLAG_END(FLAG_HAS_MARKERS)-1, FLAG_END(FLAG_USES_GS)-1
    .long \target - .
    .endr
    .long 0
4:  .p2align 2

    .section .note.GNU-stack, "", @progbits
