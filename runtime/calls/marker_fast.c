#include "calls/marker_fast.h"

#include "arch/arch.h"
#include "arch/asm_offsets.h"
#include "arena/names.h"
#include "arena/sets.h"
#include "calls/counting.h"
#include "calls/marker.h"
#include "layout/arena.h"
#include "layout/histogram.h"
#include "regions/context.h"
#include "state/arena_access.h"
#include "state/process.h"
#include "state/this_thread.h"
#include "state/thread.h"
#include "threads/thread_record.h"

/*
 * Makes the thread busy and returns it, or returns NULL if it has something to catch up with.
 *
 * The count of closed inheritances is read without ordering. If it is out of date, counting_select_slot()
 * notices.
 */
MARKER_STEP static struct runtime_thread *start_fast_path(const struct runtime_process *process,
                                                          uintptr_t frame)
{
    struct runtime_thread *thread = process ? this_thread() : NULL;

    if (!thread || thread->busy)
        return NULL;
    thread->busy = frame;
    /* This fence and the next keep the work within the span in which signal handlers see the thread as
     * busy. */
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (thread->fast_gate && thread->fast_gate == this_gate && *process->unforked &&
        thread->control.depth < THREAD_OWN_DEPTH &&
        (!thread->inheritance || thread->inheritances_closed == process->inheritances_closed))
        return thread;
    thread->busy = 0;
    return NULL;
}

static void leave_fast_path(struct runtime_thread *thread)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->busy = 0;
}

/* Finds the slot that counts a context: `outside_bursts` in exact mode, a sample during a burst, and 0
 * between bursts. False if that sample has not been made yet. */
MARKER_STEP static bool find_counting_slot(const struct runtime_process *process,
                                           const struct runtime_thread *thread, uint32_t set,
                                           uint32_t outside_bursts, uint32_t *slot)
{
    *slot = thread->in_bursts ? 0 : outside_bursts;
    if (!thread->burst)
        return true;
    *slot = arena_of(process)->sets[set].samples[thread->burst % ARENA_SAMPLES];
    return *slot != 0;
}

MARKER_STEP static bool finish_fast_path(const struct runtime_process *process, struct runtime_thread *thread,
                                         uint32_t set, uint32_t slot, uint64_t now)
{
    thread->control.set = set;
    thread_spend_time_in(thread, slot ? slot : set, now);
    if (!slot != !thread->slot)
        counting_set_gates(process, thread->fast_gate, slot != 0);
    counting_select_slot(process, thread, slot, thread->fast_gate);
    leave_fast_path(thread);
    return slot && this_module.admitted;
}

/* Whether marker_begin() would find no region that was left without its END. */
static bool has_no_abandoned_region(const struct runtime_thread *thread, uintptr_t frame, uint32_t origin)
{
    for (uint32_t depth = thread->control.depth; depth > 0 && thread->open[depth - 1].frame <= frame;
         depth--) {
        const struct open_region *open = &thread->open[depth - 1];

        if (open->frame < frame || open_began_at(open, origin))
            return false;
    }
    return true;
}

MARKER_STEP static bool begin_on_fast_path(uint64_t region, uintptr_t frame, uint32_t origin,
                                           const char *name)
{
    const struct runtime_process *process = this_process();
    struct runtime_thread *thread = start_fast_path(process, frame);

    if (!thread)
        return marker_begin(region, frame, origin, name);
    uint64_t known = origin & ORIGIN_NAMED_AT_RUN_TIME ? names_hash(name) : region;
    uint32_t set = set_find(process, thread->control.set, known);
    uint32_t slot = 0;

    /* A set without entries may be from an earlier recording, which asked for other regions. An entry that is
     * to pass the probes takes the full path too. */
    if (!set || !arena_stats(process, set)->entries || thread->until_probe <= 1 ||
        !has_no_abandoned_region(thread, frame, origin) ||
        !find_counting_slot(process, thread, set, set, &slot)) {
        leave_fast_path(thread);
        return marker_begin(region, frame, origin, name);
    }
    struct open_region *open = &thread->open[thread->control.depth++];

    thread->until_probe--;
    arena_stats(process, set)->entries++;
    set_count_entry(process, set, slot);
    *open = (struct open_region){known, frame, origin, (uint16_t)set, (uint16_t)slot, arch_cycles()};
    return finish_fast_path(process, thread, set, slot, open->started);
}

bool marker_fast_begin(uint64_t region, uintptr_t frame, uintptr_t address)
{
    return begin_on_fast_path(region, frame, (uint32_t)address << ORIGIN_ADDRESS_SHIFT, NULL);
}

bool marker_fast_begin_named(const char *name, uintptr_t frame, uintptr_t address)
{
    return begin_on_fast_path(RUN_TIME_REGION, frame,
                              (uint32_t)address << ORIGIN_ADDRESS_SHIFT | ORIGIN_NAMED_AT_RUN_TIME, name);
}

bool marker_fast_end(uint64_t region, uintptr_t frame)
{
    const struct runtime_process *process = this_process();
    struct runtime_thread *thread = start_fast_path(process, frame);

    if (!thread)
        return marker_end(region, frame);
    uint32_t depth = thread->control.depth ? thread->control.depth - 1 : 0;
    const struct open_region *open = &thread->open[depth];
    uint32_t set = context_at(thread, depth);
    uint32_t slot = 0;

    if (!thread->control.depth || open->frame != frame || !open_is_ended_by(open, region) || !open->started ||
        (open->origin & (ORIGIN_PROBED | ORIGIN_HAS_INHERITANCE)) ||
        arena_of(process)->sets[open->set].inheritance ||
        (context_is_counted(process, thread, set) &&
         !find_counting_slot(process, thread, set, context_slot_at(thread, depth), &slot))) {
        leave_fast_path(thread);
        return marker_end(region, frame);
    }
    uint64_t now = arch_cycles();

    arena_stats(process, open->set)->latencies[histogram_bucket(now - open->started)]++;
    thread->control.depth = depth;
    return finish_fast_path(process, thread, set, slot, now);
}
