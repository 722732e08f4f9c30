/* The anchor and the notes that describe the module (layout/note.h), and the sections that they point to. */
#include "layout/note.h"
#include "layout/symbols.h"

/* The gate. A launch maps another page over this one, so nothing else may be on it. */
    .section .probes, "aw", @progbits
    .p2align 12
    .globl SYMBOL_GATE
    .hidden SYMBOL_GATE
SYMBOL_GATE:
    .zero 4096

    /* The runtime's byte of each struct note_flag. */
    .irp flag, FLAG_HAS_MARKERS, FLAG_USES_COUNTER_BASE
    .section \flag, "aR", @progbits
    .byte 0
    .hidden __start_\flag, __stop_\flag
    .endr

/* The runtime has one unused counter, so that the section exists in every module. */
    .section NOTE_COUNTER_SECTION, "awR", @nobits
    .p2align 3
    .zero 8
    .hidden __start_dbmbpf_counters, __stop_dbmbpf_counters

/* Linkers put this right after the counters. A twin may run on a thread that is not counting, whose GS base
 * is then the number of an inheritance. Its increments land here at worst: see arena/counter_base.h. */
    .section dbmbpf_slack, "awR", @nobits
    .globl __dbmbpf_slack
    .hidden __dbmbpf_slack
__dbmbpf_slack:
    .zero INHERITANCE_NUMBERS + 8

#ifdef RUNTIME_IN_EXECUTABLE
/* If all thread-local data is zeros, mold gives its segment the offset 0, and patchelf then misplaces that. */
    .section .tdata.dbmbpf, "awTR", @progbits
    .byte 0
#endif

.macro addresses targets:vararg
    .irp target, \targets
    .long \target - .
    .endr
.endm

/* struct note_module */
.macro describe_module
    .long LAYOUT_VERSION
    addresses SYMBOL_GATE, SYMBOL_MODULE, __start_dbmbpf_counters, __stop_dbmbpf_counters
    addresses __dbmbpf_probe_enter, __dbmbpf_probe_exit, SYMBOL_ANCHOR
    .long 0
    addresses __dbmbpf_entries_start, __dbmbpf_entries_end
    addresses FLAG_START(FLAG_HAS_MARKERS), FLAG_END(FLAG_HAS_MARKERS)
    addresses FLAG_START(FLAG_USES_COUNTER_BASE), FLAG_END(FLAG_USES_COUNTER_BASE)
.endm

.macro note type, contents:vararg
    .balign NOTE_ALIGNMENT
    .long 2f - 1f, 4f - 3f, \type
1:  .asciz NOTE_OWNER
2:  .balign NOTE_ALIGNMENT
3:  \contents
4:  .balign NOTE_ALIGNMENT
.endm

/* struct module_anchor */
    .section NOTE_TWIN_SECTION, "ax", @progbits
    .p2align 4
    .globl SYMBOL_ANCHOR
    .hidden SYMBOL_ANCHOR
SYMBOL_ANCHOR:
    endbr64
    ret
    .p2align 3
    .quad ANCHOR_MAGIC, 0, 0
    describe_module
    .long 0

    .section .init_array.00000, "aw", @init_array
    .p2align 3
    .quad SYMBOL_ANCHOR

    .section NOTE_MODULE_SECTION, "a", @note
    note NOTE_MODULE, describe_module

/* With the same flags as the function notes, so that every linker puts it in their section. */
    .section NOTE_SECTION, "ao", @note, SYMBOL_ANCHOR
    note NOTE_ANCHOR, addresses SYMBOL_ANCHOR

    .section .note.GNU-stack, "", @progbits
