/* Valid code that no compiler would write. The status is 0, or the number of the first check that failed. */

.macro function name
    .type \name, @function
\name:
.endm

.macro end name
    .size \name, . - \name
.endm

.set checks, 0
.macro expect condition
    .set checks, checks + 1
    j\condition .Lgood\@
    mov $checks, %edi
    jmp leave
.Lgood\@:
.endm

.macro expect_equal value, place
    cmpq \value, \place
    expect e
.endm

    .text
    .globl _start
function _start
    mov $3, %r15d
1:  call data_among_code
    call falling
    call overlapping
    call keeping
    call red_zone
    call counting_loops
    call retpolines
    call odd_calls
    call repeating
    call entering_midway
    call carrying
    dec %r15d
    jnz 1b
    xor %edi, %edi
leave:
    mov $231, %eax
    syscall
end _start

/* With an indirect jump, all of the function is taken for code. The data decodes as instructions that swallow
 * the start of a case, jump into others, use GS, or are invalid. */
function data_among_code
    xor %eax, %eax
    xor %ecx, %ecx
1:  lea 2f(%rip), %rdx
    movslq (%rdx,%rcx,4), %rsi
    add %rsi, %rdx
    jmp *%rdx
2:  .long 3f - 2b, 4f - 2b, 5f - 2b, 6f - 2b
    .byte 0x48, 0xb8
3:  add $1, %eax
    jmp 7f
    .byte 0xeb, 0x03, 0x65
4:  add $0x100, %eax
    jmp 7f
    .byte 0x06, 0x0f, 0x05, 0xe8
5:  add 8f(%rip), %eax
    jmp 7f
8:  .long 0x10000
    .byte 0x74, 0xfe, 0x0f
6:  add $0x1000000, %eax
7:  inc %ecx
    cmp $4, %ecx
    jne 1b
    expect_equal $0x1010101, %rax
    ret
end data_among_code

/* Control falls from one function into the next: directly, through padding, and through code with no symbol. */
function falling
    xor %eax, %eax
    call first
    call second
    call third
    call fourth
    expect_equal $10, %rax
    ret
end falling
function first
    inc %eax
end first
function second
    inc %eax
end second
    .nops 7
function third
    inc %eax
end third
    mov %eax, %edx
    mov %edx, %eax
function fourth
    inc %eax
    ret
end fourth

function overlapping
    xor %eax, %eax
    test $1, %r15b
    jz 1f
    lock
1:  incq word(%rip)
    test $2, %r15b
    jz 2f + 1
2:  mov $0xc0ffc0ff, %edx /* holds `inc %eax` twice */
    call 3f + 2
3:  movabs $0x9090909090c3c0ff, %rdx /* holds `inc %eax; ret` */
    .byte 0xeb, 0xff, 0xc0 /* jumps into itself, to `inc %eax` */
    ret
end overlapping

.macro across_transfer transfer:vararg
    mov $11, %r11d
    mov $12, %ecx
    mov $0x7f, %al
    add $1, %al
    stc
    \transfer
    expect o
    expect s
    expect c
    expect np
    expect ne
    expect_equal $11, %r11
    expect_equal $12, %rcx
.endm

/* Flags and the registers that twins borrow go through each kind of transfer. */
function keeping
    lea nothing(%rip), %rdx
    lea tail_call(%rip), %rsi
    across_transfer call nothing
    across_transfer call *%rdx
    across_transfer call *%rsi
    across_transfer call *pointer(%rip)
    across_transfer call branching
    lea nothing(%rip), %r11
    call *%r11
    expect_equal %rdx, %r11
    mov %rdx, %rcx
    call *%rcx
    expect_equal %rdx, %rcx
    /* A system call keeps the flags, and leaves its own address. */
    mov $39, %eax
    cmp %eax, %eax
    syscall
1:  expect e
    lea 1b(%rip), %rdx
    expect_equal %rdx, %rcx
    ret
end keeping
function nothing
    rep ret
end nothing
function tail_call
    notrack jmp *%rdx
end tail_call
function branching
    jo 1f
    ud2
1:  js nothing
    ud2
end branching

/* Counters, jumps, `rep` and system calls leave the 128 bytes below the stack pointer alone. */
function red_zone
    lea -128(%rsp), %rdi
    mov $16, %ecx
    mov $5, %eax
    rep stosq
    lea 1f(%rip), %rdx
    jmp *%rdx
1:  mov $39, %eax
    syscall
    lea -128(%rsp), %rdi
    mov $16, %ecx
    mov $5, %eax
    repe scasq
    expect e
    ret
end red_zone

function counting_loops
    xor %eax, %eax
    mov $5, %ecx
1:  inc %eax
    loop 1b
    jrcxz 2f
    ud2
2:  mov $9, %ecx
3:  inc %eax
    cmp $8, %eax
    loopne 3b
4:  cmp %eax, %eax
    loope 4b
    movabs $1 << 32, %rcx
    jrcxz 5f
    jecxz 6f
5:  ud2
6:  add $2, %rcx
7:  inc %eax
    addr32 loop 7b
    expect_equal $10, %rax
    ret
end counting_loops

function retpolines
    xor %eax, %eax
    lea fourth(%rip), %r11
    call thunk
    lea 1f(%rip), %r11
    jmp thunk
1:  lea 2f(%rip), %rdx
    push %rdx
    ret
2:  expect_equal $1, %rax
    ret
end retpolines
function thunk
    call 2f
1:  pause
    lfence
    jmp 1b
2:  mov %r11, (%rsp)
    ret
end thunk

function odd_calls
    call 1f
1:  pop %rax
    lea 1b(%rip), %rdx
    expect_equal %rdx, %rax
    call skipping
    .ascii "data"
    push pointer(%rip)
    call *(%rsp)
    pop %rax
    call *-8(%rsp)
    mov %rsp, %rbx
    push %rax
    push %rax
    call dropping_two
    expect_equal %rbx, %rsp
    call returning_twice_over
    ud2
end odd_calls
function skipping
    addq $4, (%rsp)
    ret
end skipping
function dropping_two
    ret $16
end dropping_two
function returning_twice_over
    pop %rax
    ret
end returning_twice_over

function repeating
    lea text(%rip), %rsi
    lea buffer(%rip), %rdi
    xor %ecx, %ecx
    rep movsb
    mov $3, %ecx
    rep movsl
    movsb
    lea text(%rip), %rdi
    mov $-1, %rcx
    xor %eax, %eax
    repne scasb
    expect_equal $-18, %rcx
    lea text(%rip), %rsi
    lea buffer(%rip), %rdi
    mov $100, %ecx
    repe cmpsb
    expect_equal $86, %rcx
    /* With no elements, the flags stay. */
    xor %ecx, %ecx
    jmp 1f
1:  repe cmpsb
    expect e
    lea buffer+62(%rip), %rdi
    mov $7, %ecx
    std
    rep stosw
    cld
    mov $2, %ecx
    rep lodsq
    ret
end repeating

/* A loop is entered at its start, and later in the middle of a block, by a call and by a jump. */
function entering_midway
    lea midway(%rip), %rdx
    mov $4, %ecx
    call looping
    mov $3, %ecx
    call midway
    mov $2, %ecx
    jmp *%rdx
end entering_midway
function looping
    add %ecx, %eax
midway:
    mov %eax, word(%rip)
    dec %ecx
    jnz looping
    ret
end looping

/* `inc` sets all flags but the carry, which must outlast the counting of a mask's elements. */
function carrying
#ifdef __AVX__
    stc
    vmaskmovps buffer(%rip), %ymm0, %ymm1
    inc %eax
    expect c
#endif
    ret
end carrying

    .data
pointer: .quad nothing
word: .quad 0
text: .asciz "sixteen letters."
buffer: .zero 64
    .section .note.GNU-stack, "", @progbits
