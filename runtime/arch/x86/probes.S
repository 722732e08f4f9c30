/* The two USDT probes, on which a collector puts uprobes: see PROBE_NOTIFY in layout/control.h. */
#include "layout/arch.h"
#include "layout/symbols.h"
#include "macros.inc"

/* The nop has one byte, since some kernels refuse a uprobe on a longer one. */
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
