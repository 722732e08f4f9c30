/* Macros that the assembly files share. */
#include "layout/note.h"
#include "layout/x86/dispatch.h"

/* Tells the translator which entry point follows, at a multiple of 2 to the power `alignment`. */
.macro tag_hook number, alignment=4
    .section NOTE_TWIN_SECTION, "ax", @progbits
    .p2align \alignment
    .skip (1 << \alignment) - 8, 0xcc
    .quad HOOK_TAG + \number
.endm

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

/* Defines an entry point with the convention of layout/symbols.h. It saves the registers that C may change,
 * aligns the stack, and calls handler(r11, r10, return address, struct saved_registers *). The zero flag is
 * clear afterwards if the handler returned true. */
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
