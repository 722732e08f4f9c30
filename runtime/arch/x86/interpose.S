/* An executable's syscall() and prctl(), which show a call to sandbox_before_call() and then pass it on: see
 * start/interpose.h. */
#include "macros.inc"

#include <asm/unistd.h>

entry_point __dbmbpf_before_call, __dbmbpf_sandbox_before_call

/* The name is weak, so that the program's own definition wins. */
.macro interpose name
    .weak \name
    .type \name, @function
function __dbmbpf_\name
\name:
    endbr64
.endm

/* Takes the call's number in %r11, and the registers of its first three arguments. It jumps to the next
 * definition and does not call it, since a clone may return on another stack. */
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

    .section .note.GNU-stack, "", @progbits
