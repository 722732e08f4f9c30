/* The note that describes the module, and the sections that it points to. */
#include "layout/note.h"
#include "layout/symbols.h"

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
        __dbmbpf_probe_enter, __dbmbpf_probe_exit, FLAG_END(FLAG_HAS_MARKERS)-1, FLAG_END(FLAG_USES_GS)-1, \
        __dbmbpf_entries_start, __dbmbpf_entries_end
    .long \target - .
    .endr
4:  .p2align 2

    .section .note.GNU-stack, "", @progbits
