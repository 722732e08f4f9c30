/*
 * What the runtime keeps for each annotated module. Each module has its own copy of the runtime, in which
 * `this_module` is that module.
 *
 * Modules from different builds of dbmbpf read each other's structs in state/, so a change to the layout of
 * any of them needs a new LAYOUT_VERSION.
 */
#pragma once

#include "arch/asm_offsets.h"
#include "layout/control.h"
#include "layout/note.h"
#include "layout/symbols.h"
#include "system/linkage.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct runtime_module {
    struct control_module control;
    int64_t thread_word_offset; /* a copy of the process's, for the entry points */
    uint64_t transfer_tag;      /* see tracing/transfers.c */
    struct runtime_module *next;
    char *counters; /* as linked; each set has a copy of them */
    uint64_t counters_size;
    const char *path; /* NULL for an executable that was started by running the loader as a command */
    const volatile uint64_t *gate;
    void (*probe_enter)(uint64_t region, uint64_t set, uint64_t depth);
    bool is_executable;
    bool admitted;            /* it has counters in every set, so its twins may run */
    bool rejected;            /* the present arena cannot take it */
    uint16_t last_semaphore;  /* as this module's runtime last saw it in the gate */
    uint32_t index;           /* in arena.modules */
    uint64_t counters_offset; /* as in struct arena_module */
    const struct module_anchor *anchor;
    uintptr_t code_start; /* of the mapping that holds the anchor */
    uintptr_t code_end;
};
_Static_assert(offsetof(struct runtime_module, thread_word_offset) == MODULE_THREAD_WORD_OFFSET &&
                   offsetof(struct runtime_module, transfer_tag) == MODULE_TRANSFER_TAG,
               "asm_offsets.h is out of date");

extern struct runtime_module this_module RUNTIME_SYMBOL(SYMBOL_NAME(SYMBOL_MODULE));

/* The rest is defined in assembly. The gate is a struct control_gate, read as one word. */
extern volatile uint64_t this_gate RUNTIME_SYMBOL(SYMBOL_NAME(SYMBOL_GATE));
extern const struct module_anchor this_anchor RUNTIME_SYMBOL(SYMBOL_NAME(SYMBOL_ANCHOR));
/* These do nothing, but an attached collector has uprobes on them. */
void probe_enter(uint64_t region, uint64_t set, uint64_t depth) RUNTIME_PRIVATE(probe_enter);
void probe_exit(uint64_t region, uint64_t set, uint64_t depth) RUNTIME_PRIVATE(probe_exit);

/* The part of a gate below its epoch. */
#define GATE_SEMAPHORE_BITS 0xffffffffUL

static inline bool gate_is_raised(uint64_t gate)
{
    return (uint16_t)gate != 0;
}
