/*
 * The ways into and out of the dispatcher.
 *
 * The dispatcher cannot use the program's stack, which may be as small as a goroutine's. But the kernel takes a
 * thread that is not on its alternate signal stack to have left it, and would put the next signal's frame over
 * the handler that is running there. So a thread that comes from that stack blocks all signals first.
 */
#include "arch/x86/macros.inc"
#include "dispatcher/x86/offsets.h"
#include "layout/symbols.h"
#include "layout/x86/dispatch.h"

#include <asm/unistd.h>

#define SET_MASK 2
#define PROT_READ_WRITE 3
#define MAP_PRIVATE_FIXED 0x12
#define MAP_ANONYMOUS 0x20

/* Applies a macro to each register but %rcx and %rsp, with its number. */
.macro each_register do
    \do rax, 0; \do rdx, 2; \do rbx, 3; \do rbp, 5; \do rsi, 6; \do rdi, 7; \do r8, 8; \do r9, 9
    \do r10, 10; \do r11, 11; \do r12, 12; \do r13, 13; \do r14, 14; \do r15, 15
.endm
.macro save name, number
    mov %\name, CONTEXT_REGISTER(\number)(%rcx)
.endm
.macro load name, number
    mov CONTEXT_REGISTER(\number)(%rcx), %\name
.endm

/* rt_sigprocmask(SIG_SETMASK, %rsi, %rdx), which keeps the flags. */
.macro set_mask
    mov $(__NR_rt_sigprocmask), %eax
    mov $(SET_MASK), %edi
    mov $8, %r10d
    syscall
.endm

.macro label name
    .globl \name
    .hidden \name
\name:
.endm

/*
 * The collector has mapped this whole file as code: see userspace/arch/injection.h. %r8 has its descriptor, %r12
 * the program's entry point, and %r13 the value for LAUNCH_VARIABLE. This maps the data, and goes on in C.
 */
function _start
    .cfi_undefined %rip
    lea __data_start(%rip), %rdi
    lea __data_end(%rip), %rsi
    sub %rdi, %rsi
    mov $(PROT_READ_WRITE), %edx
    mov $(MAP_PRIVATE_FIXED | MAP_ANONYMOUS), %r10d
    mov %r8, %rbx
    mov $-1, %r8
    xor %r9d, %r9d
    mov $(__NR_mmap), %eax
    syscall
    mov %rax, %r14
    mov %ebx, %edi
    mov $(__NR_close), %eax
    syscall
    xor %edx, %edx
    test %r14, %r14
    jns 1f
    jmp *%r12
1:  mov %rsp, %rdi
    mov %r12, %rsi
    mov %r13, %rdx
    lea __data_end(%rip), %rsp
    call dispatcher_start
end_function _start

    .p2align 5
label machine_vectors
    .set vector, 0
    .rept VECTOR_COUNT
    mov %rcx, %gs:WORD_NEXT
    mov $vector, %ecx
    jmp 1f
    .p2align 5
    .set vector, vector + 1
    .endr

    /* Nothing here may change the flags until they are saved. */
1:  mov %rax, %gs:WORD_MASK
    mov %gs:WORD_THREAD, %rax
    mov %cl, CONTEXT_REASON(%rax)
    mov %rax, %rcx
    mov %gs:WORD_NEXT, %rax
    mov %rax, CONTEXT_REGISTER(1)(%rcx)
    mov %gs:WORD_MASK, %rax
    each_register save
    mov %rsp, CONTEXT_REGISTER(4)(%rcx)
    mov %rcx, %rbx
    movzbl CONTEXT_ON_SIGNAL_STACK(%rbx), %ecx
    jrcxz 2f
    lea all_signals(%rip), %rsi
    lea CONTEXT_MASK(%rbx), %rdx
    set_mask
    movb $1, CONTEXT_SETS_MASK(%rbx)
2:  mov CONTEXT_STACK(%rbx), %rsp
    pushfq
    popq CONTEXT_FLAGS(%rbx)
    mov %rbx, %rdi

label machine_dispatch
    mov CONTEXT_STACK(%rdi), %rsp
    pushq $2 /* clears the direction flag, and alignment checks */
    popfq
    call dispatch

    /* A signal in here sends the thread to machine_dispatch again, since the context still has its whole state. */
label machine_resume_start
    mov %gs:WORD_THREAD, %rbx
    mov %rbx, %rdi
    cmpb $0, CONTEXT_IS_INTERRUPTED(%rbx)
    jne machine_dispatch
    pushq CONTEXT_FLAGS(%rbx)
    popfq
    mov CONTEXT_REGISTER(4)(%rbx), %rsp
    movzbl CONTEXT_SETS_MASK(%rbx), %ecx
    jrcxz 1f
    movb $0, CONTEXT_SETS_MASK(%rbx)
    lea CONTEXT_MASK(%rbx), %rsi
    mov $0, %edx
    set_mask
1:  movzbl CONTEXT_ESCAPES(%rbx), %ecx
    jrcxz 1f
    movb $1, CONTEXT_HAS_LEFT(%rbx)
    mov CONTEXT_STACK(%rbx), %rsp
    lea CONTEXT_REGISTER(0)(%rbx), %rdi
    jmp machine_escape
1:  mov CONTEXT_PC(%rbx), %rax
    mov %rax, %gs:WORD_NEXT
    mov %rbx, %rcx
    each_register load
    load rcx, 1
    jmp *%gs:WORD_NEXT

label machine_escape
    xor %eax, %eax
    wrgsbase %rax
label machine_resume_end

/* Only iretq sets the stack pointer, the flags and the program counter at once. */
label machine_jump
    lea -CONTEXT_REGISTER(0)(%rdi), %rcx
    mov %ss, %eax
    push %rax
    pushq CONTEXT_REGISTER(4)(%rcx)
    pushq CONTEXT_FLAGS(%rcx)
    mov %cs, %eax
    push %rax
    pushq CONTEXT_PC(%rcx)
    each_register load
    load rcx, 1
    iretq

/* What the kernel is given in place of each of the program's handlers. */
label machine_signal_entry
    endbr64
    mov %rsp, %rsi
    jmp signals_take

label machine_signal_return
    mov $(__NR_rt_sigreturn), %eax
    syscall

/* The child has the stack that the program gave it, or else shares this one. It uses neither. */
function machine_clone
    push %rbx
    mov %rsi, %rbx
    lea -CONTEXT_REGISTER(0)(%rdi), %rcx
    load rax, 0; load rdi, 7; load rsi, 6; load rdx, 2; load r10, 10; load r8, 8; load r9, 9
    syscall
    mov %rbx, %rdi
    test %rax, %rax
    jz machine_dispatch
    pop %rbx
    ret
end_function machine_clone

label machine_exit_thread
    movl $0, (%rdi)
    mov %esi, %edi
    mov $(__NR_exit), %eax
    syscall

/* The OpenMP stubs run translated, so the dispatcher serves these. They do nothing for a thread that has escaped. */
.macro idle_hook name, number
tag_hook \number
label \name
    xor %eax, %eax
    ret
.endm
idle_hook SYMBOL_BEGIN, HOOK_BEGIN
idle_hook SYMBOL_END, HOOK_END
idle_hook __dbmbpf_openmp_region, HOOK_OPENMP_REGION

    .p2align 3
all_signals:
    .quad -1

    /* What arch/x86/module_note.S and probes.S give a module. */
label __dbmbpf_probe_enter
label __dbmbpf_probe_exit
    ret
    .bss
    .p2align 12
label SYMBOL_GATE
    .zero 4096

    .section .note.GNU-stack, "", @progbits
