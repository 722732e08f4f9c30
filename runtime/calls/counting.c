#include "calls/counting.h"

#include "arch/arch.h"
#include "arena/counter_base.h"
#include "regions/inheritance.h"
#include "state/arena_access.h"
#include "state/module.h"
#include "system/thread_local.h"
#include "tracing/tracing.h"

/* A thread that is not counting ignores the semaphore, and asks again only for a later epoch. */
MARKER_STEP void counting_set_gates(const struct runtime_process *process, uint64_t gate, bool counting)
{
    if (!process->counting_offset)
        return;
    *thread_local_word(process->counting_offset) = counting && !process->doubted_heartbeat ? gate : NO_GATE;
    *thread_local_word(process->idle_offset) = counting ? 0 : gate | GATE_SEMAPHORE_BITS;
}

/* The twins further up the stack go on in the new slot. That leaves no flow half counted in the old one,
 * since a call that may change the slot counts as a way out of its function. */
MARKER_STEP void counting_select_slot(const struct runtime_process *process, struct runtime_thread *thread,
                                      uint32_t slot, uint64_t gate)
{
    if (slot && slot != thread->slot) {
        /* A signal handler is counted there from the next instruction on, and its trace must follow. */
        if (thread->trace.is_wanted)
            tracing_pause(process, thread);
        arch_set_counter_base(counter_base_for_slot(process, slot));
    } else if (!slot && thread->base_selects_slot) {
        arch_set_counter_base(thread->idle_base);
    }
    thread->base_selects_slot = slot != 0;
    thread->slot = slot;
    if (slot) {
        *arena_check_word(process, slot) = gate;
        /* inheritance_close() may have cleared the word just before that store, which must not undo it. */
        if (thread->inheritance && inheritance_is_stale(process, thread))
            *arena_check_word(process, slot) = 0;
    }
    if (thread->trace.is_wanted)
        tracing_pause(process, thread);
}
