/*
 * The first instructions of a static program.
 *
 * Gates and markers read thread-local words. But a static program starts with no thread pointer, and ifunc
 * resolvers and whatever they call run before the C library sets one. So this points it at zeros, which say
 * to stay in the dormant body, and which nothing writes to before the runtime has started.
 */
#include "layout/static_start.h"
#include "layout/symbols.h"

#include <asm/prctl.h>
#include <asm/unistd.h>

    .section STATIC_START_SECTION, "axR", @progbits
    .type __dbmbpf_static_start, @function
__dbmbpf_static_start:
    .cfi_startproc
    .cfi_undefined %rip
    endbr64
    /* Code from -fPIC reads its word's offset from here. The program's own thread-local variables may make
     * that offset large, so the thread pointer is chosen to put the word in the middle of the zeros. */
    mov $SYMBOL_THREAD_GATES@tpoff, %rax
    mov %rax, SYMBOL_MODULE + STATIC_START_IDLE_OFFSET(%rip)
    lea zeros + STATIC_START_REACH(%rip), %rsi
    sub %rax, %rsi
    mov $(ARCH_SET_FS), %edi
    mov $(__NR_arch_prctl), %eax
    syscall
    /* A jump, whose distance the driver fills in. */
    .byte 0xe9
    .long 0
    .cfi_endproc
    .size __dbmbpf_static_start, . - __dbmbpf_static_start

    .lcomm zeros, 2 * STATIC_START_REACH

    .section .note.GNU-stack, "", @progbits
