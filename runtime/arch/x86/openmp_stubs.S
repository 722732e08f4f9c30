/* The stubs that libomp calls in place of a team's or a task's function: see regions/openmp.h. Each loads the
 * address of its struct openmp_work, and jumps to the code that they share. */
#include "arch/asm_offsets.h"
#include "layout/note.h"
#include "layout/symbols.h"

#ifdef RUNTIME_IN_DISPATCHER
#define __dbmbpf_openmp_region_for __dbmbpf_openmp_region /* a hook: see dispatcher/x86/switch.S */
#endif

#define REGISTER_PARAMETERS 6
#define WORK -8(%rbp)
#define REGION -16(%rbp)

/* Passes a marker for REGION, unless that is REGION_NONE. Its frame is the stub's own. */
.macro pass_marker entry
    mov REGION, %r11
    test %r11, %r11
    jz 9f
    lea 16(%rbp), %r10
    call \entry
9:
.endm

    .section NOTE_TWIN_SECTION, "ax", @progbits
    .p2align 4
    .globl __dbmbpf_openmp_stubs
    .hidden __dbmbpf_openmp_stubs
    .type __dbmbpf_openmp_stubs, @function
__dbmbpf_openmp_stubs:
    .cfi_startproc
    .set offset, 0
    .rept OPENMP_STUBS
    endbr64
    lea __dbmbpf_openmp_works + offset(%rip), %rax
    {disp32} jmp 1f
    .set offset, offset + OPENMP_STUB_BYTES
    .endr

1:  push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    .irp register, rax, rax, rdi, rsi, rdx, rcx, r8, r9
    push %\register
    .endr
    mov %rax, %rdi
    call __dbmbpf_openmp_region_for
    mov %rax, REGION
    pass_marker SYMBOL_BEGIN
    .irp register, r9, r8, rcx, rdx, rsi, rdi
    pop %\register
    .endr

    /* Copies the arguments that came on the stack, and keeps the stack aligned. */
    mov WORK, %r11
    mov WORK_PARAMETER_COUNT(%r11), %eax
    sub $(REGISTER_PARAMETERS), %eax
    jbe 3f
    test $1, %al
    jz 2f
    push %rax
2:  push 8(%rbp, %rax, 8)
    dec %eax
    jnz 2b
3:  call *(%r11)

    pass_marker SYMBOL_END
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size __dbmbpf_openmp_stubs, . - __dbmbpf_openmp_stubs

    .section .note.GNU-stack, "", @progbits
