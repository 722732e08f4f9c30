/* The entry points that code from the pass calls (layout/symbols.h). Most only lead to a function in C. */
#include "arch/asm_offsets.h"
#include "layout/symbols.h"
#include "layout/transfers.h"
#include "macros.inc"

    .section NOTE_TWIN_SECTION, "ax", @progbits
    .globl __dbmbpf_entries_start, __dbmbpf_entries_end
    .hidden __dbmbpf_entries_start, __dbmbpf_entries_end
__dbmbpf_entries_start:
entry_point SYMBOL_ROUTE, __dbmbpf_runtime_call_route
tag_hook HOOK_EVENT
entry_point SYMBOL_EVENT, __dbmbpf_events_handle
entry_point __dbmbpf_begin_named_in_c, __dbmbpf_marker_fast_begin_named
entry_point __dbmbpf_begin_in_c, __dbmbpf_marker_fast_begin
entry_point __dbmbpf_end_in_c, __dbmbpf_marker_fast_end
tag_hook HOOK_UNWIND
entry_point SYMBOL_UNWIND, __dbmbpf_marker_unwind
entry_point SYMBOL_CLOCK, __dbmbpf_clock_check
entry_point __dbmbpf_transfer_in_c, __dbmbpf_transfers_add

/* Passes all registers to tracing_sync(), as an array in the processor's numbering. */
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
 * The markers of a dormant thread. They lie on the hot paths of programs that nobody is recording, so the
 * simple cases are done here without saving a register. All they do is keep the thread's stack of open
 * regions up to date (calls/marker.h).
 *
 * Unlike a call of the C code, they do not set the thread's `busy`. Instead they look afterwards whether a
 * signal handler has interfered, and then start again in C. Label 9 gives up, and jumps to `in_c`.
 *
 * An executable's thread state is thread-local. A library finds it through the thread word, and keeps its
 * address in %rdx.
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
    cmp $(THREAD_REJECTED), %rdx
    jbe 9f
.endm
.macro leave_by instruction:vararg
    pop %rdx
    .cfi_adjust_cfa_offset -8
    \instruction
    .cfi_adjust_cfa_offset 8
.endm
#endif

/* The open region below `offset`. At depth 0 that is runtime_thread.outside. */
#define TOP(field, offset) OPEN(field - (1 << OPEN_SIZE_BITS), offset)

/* Gives up unless the gate says that the thread is still dormant. Leaves the depth in %r9. */
.macro start_dormant name, hook
tag_hook \hook, 6
function \name
    find_thread
    mov SYMBOL_GATE(%rip), %r8
    cmp THREAD(THREAD_DORMANT_BELOW), %r8
    jae 9f
    mov THREAD(THREAD_DEPTH), %r9d
.endm

.macro finish_dormant name, in_c
9:  leave_by jmp \in_c
end_function \name
.endm

/* From label 1 on, %r9 is the offset of the new entry in runtime_thread.open. */
.macro begin_dormant name, hook, in_c, flags
start_dormant \name, \hook
    test %r9d, %r9d
    jnz 3f
    /* %r9 is 0 already. Zeroing it again frees the stores below from waiting for the load of the depth, and
     * so for the last marker's store. */
    xor %r9d, %r9d
    /* The frame is stored first. A signal handler that uses this entry from here on leaves its own frame in
     * it, which the comparison below detects. */
1:  mov %r10, OPEN(OPEN_FRAME, %r9)
    .if \flags
    movabs $(RUN_TIME_REGION), %r8
    mov %r8, OPEN(OPEN_REGION, %r9)
    .else
    mov %r11, OPEN(OPEN_REGION, %r9)
    .endif
    mov RETURN_ADDRESS, %r8d
    lea \flags(, %r8, 1 << ORIGIN_ADDRESS_SHIFT), %r8d
    mov %r8, OPEN(OPEN_ORIGIN, %r9)
    lea (1 << OPEN_SIZE_BITS)(%r9), %r8d
    shr $(OPEN_SIZE_BITS), %r8d
    mov %r8d, THREAD(THREAD_DEPTH)
    cmp %r10, OPEN(OPEN_FRAME, %r9)
    jne 2f
    /* This is 0 if a signal handler has armed the thread meanwhile. */
    cmpq $0, THREAD(THREAD_DORMANT_BELOW)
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
    /* Looks at the regions that are open in this frame or deeper. One in a deeper frame, or this same region
     * in this frame, may have been left without its END, which the C code sorts out. */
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
finish_dormant \name, \in_c
.endm

begin_dormant SYMBOL_BEGIN, HOOK_BEGIN, __dbmbpf_begin_in_c, 0
begin_dormant SYMBOL_BEGIN_NAMED, HOOK_BEGIN_NAMED, __dbmbpf_begin_named_in_c, ORIGIN_NAMED_AT_RUN_TIME

/* Closes the innermost region, if it is this marker's and no thread has inherited it. */
start_dormant SYMBOL_END, HOOK_END
    lea -1(%r9), %r8d
    shl $(OPEN_SIZE_BITS), %r9d
    cmp %r10, TOP(OPEN_FRAME, %r9)
    jne 9f
    cmp %r11, TOP(OPEN_REGION, %r9)
    jne 9f
    testb $(ORIGIN_HAS_INHERITANCE), TOP(OPEN_ORIGIN, %r9)
    jnz 9f
    mov %r8d, THREAD(THREAD_DEPTH)
    cmpq $0, THREAD(THREAD_DORMANT_BELOW)
    je 1f
    xor %r8d, %r8d
    leave_by ret
1:  leave_by jmp SYMBOL_ROUTE
finish_dormant SYMBOL_END, __dbmbpf_end_in_c

/* Counts a pair that is in the thread's table already: see tracing/transfers.c. %r10 has its key, %r9 the
 * table, and %r8 the pair's offset. */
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
    cmp $(THREAD_REJECTED), %r9
    jbe 2f
    mov THREAD_SLOT(%r9), %r10w
    mov THREAD_TRANSFERS(%r9), %r9
#endif
    test %r9, %r9
    jz __dbmbpf_transfer_in_c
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
    jz __dbmbpf_transfer_in_c
    mov PAIR_NEXT(%r9, %r8), %r8d
    jmp 1b
end_function SYMBOL_RETURN
__dbmbpf_entries_end:

    .section .rodata.cst8, "aM", @progbits, 8
    .p2align 3
.Lhash_factor:
    .quad TRANSFER_HASH_FACTOR

    .section .note.GNU-stack, "", @progbits
