#include "lifecycle/fork.h"

#include "arch/arch.h"
#include "arena/arena.h"
#include "arena/counter_base.h"
#include "collector/status.h"
#include "layout/arena.h"
#include "layout/transfers.h"
#include "lifecycle/follow.h"
#include "regions/inheritance_handoff.h"
#include "state/arena_access.h"
#include "state/lock.h"
#include "state/this_thread.h"
#include "state/thread.h"
#include "system/system_call.h"
#include "tracing/tracing.h"

/* `thread` may be NULL. The other threads did not come along, so neither did a holder of the lock. */
static void leave_parent(struct runtime_process *process, struct runtime_thread *thread)
{
    process->lock = NULL;
    process->threads_holding_signals = 0;
    process->vforks = 0;
    struct held_signals held = process_lock(process);
    struct transfer_table *transfers = thread ? thread->transfers : NULL;
    uintptr_t ring =
        thread && thread->trace.chunk ? (uintptr_t)arena_slot(process, thread->record->trace) : 0;

    if (thread && arena_of(process)) {
        /* The counter base that the thread started with is about to be lost. */
        handoff_take(process, thread);
        /* The record is the parent's, so thread_follow() must not write to it. */
        thread->record = NULL;
        thread->control.set = 0;
        thread_follow(thread, 0);
        thread->base_selects_slot = false;
    }
    if (arena_of(process)) {
        if (process->control.makes_no_calls && collector_is_recording(process))
            arena_count_loss(process, ARENA_LOST_CHILDREN);
        if (counter_base_is_ours(process))
            arch_set_counter_base(thread ? thread->idle_base : 0);
        /* The parent's header stays mapped, and the child's arena goes elsewhere. A child that cannot reach
         * the collector has only that header to say so in. */
        if (process->control.makes_no_calls || collector_is_recording(process) || transfers || ring) {
            process->parents_header = process->control.makes_no_calls ? NULL : arena_header(process);
            arena_unmap(process);
            process->arena_base = 0;
        } else {
            arena_drop(process);
        }
    }
    /* The fork may have come from a signal handler that interrupted a write to one of these buffers. */
    if (transfers && !process->control.makes_no_calls)
        system_map_private((uintptr_t)transfers, sizeof *transfers);
    if (ring && !process->control.makes_no_calls)
        system_map_private(ring, TRACE_RING_BYTES);
    process->armed = false;
    process->session = 0;
    *process->unforked = 1;
    process_unlock(process, held);
}

bool fork_notice(struct runtime_process *process)
{
    struct runtime_thread *thread = this_thread();

    if (!thread || (!thread->busy && !thread->in_clock)) {
        leave_parent(process, thread);
        return true;
    }
    /* Until it can leave, this keeps its twins from adding to the parent's counts. */
    if (counter_base_is_ours(process))
        arch_set_counter_base(0);
    return false;
}
