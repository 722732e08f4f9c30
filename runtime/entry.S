/* The runtime's entry points, its probes, and the note that describes the module. */
#include "layout/note.h"
#include "layout/symbols.h"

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

/* Calls `handler`(r11, r10, return address) by the convention that layout/symbols.h describes. */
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
entry_point SYMBOL_BEGIN, __dbmbpf_regions_begin
entry_point SYMBOL_END, __dbmbpf_regions_end
entry_point SYMBOL_UNWIND, __dbmbpf_regions_unwind

/* A USDT probe. The nop has one byte, since some kernels refuse a uprobe on a longer one. */
.macro probe name, semaphore
function __dbmbpf_probe_\name
    nop
    ret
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

probe enter, SYMBOL_GATE
probe exit, 0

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

    .section .rodata
    .irp flag, SYMBOL_HAS_MARKERS, SYMBOL_USES_GS
    .weak \flag
    .hidden \flag
\flag:
    .byte 0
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
        __dbmbpf_probe_enter, __dbmbpf_probe_exit, SYMBOL_HAS_MARKERS, SYMBOL_USES_GS
    .long \target - .
    .endr
    .long 0
4:  .p2align 2

    .section .note.GNU-stack, "", @progbits
