/*
 * The markers of a thread that is recording, in the case that nearly all of them are: nothing has changed
 * since its last visit, the region has been entered from here before, and it is the innermost. That saves
 * over a third of the instructions of a visit. Anything else is left, untouched, to regions.c.
 */
#include "thread.h"

/* Makes the thread busy, if it is steady. */
MARKER_STEP static struct thread *start_steadily(const struct process *process, uintptr_t frame)
{
    struct thread *thread = process ? home_thread(false) : NULL;

    if (!thread || thread->busy)
        return NULL;
    thread->busy = frame;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (thread->steady_gate && thread->steady_gate == this_gate && *process->unforked &&
        thread->control.depth < THREAD_OWN_DEPTH &&
        (!thread->inheritance || thread->inheritances_closed == process->inheritances_closed))
        return thread;
    thread->busy = 0;
    return NULL;
}

static void leave_steadily(struct thread *thread)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->busy = 0;
}

/* Gives the slot that counts a context, which `outside_bursts` does in exact mode. False if it is not made
 * yet. */
MARKER_STEP static bool find_slot(const struct process *process, const struct thread *thread, uint32_t set,
                                  uint32_t outside_bursts, uint32_t *slot)
{
    *slot = thread->in_bursts ? 0 : outside_bursts;
    if (!thread->burst)
        return true;
    *slot = arena_of(process)->sets[set].samples[thread->burst % ARENA_SAMPLES];
    return *slot != 0;
}

MARKER_STEP static bool finish_steadily(const struct process *process, struct thread *thread, uint32_t set,
                                        uint32_t slot, uint64_t now)
{
    thread->control.set = set;
    thread_spend_time_in(thread, slot ? slot : set, now);
    if (!slot != !thread->slot)
        visit_direct_gates(process, thread->steady_gate, slot != 0);
    visit_select_counters(process, thread, slot, thread->steady_gate);
    leave_steadily(thread);
    return slot && this_module.admitted;
}

/* Whether no open region was left without its END. */
static bool is_tidy(const struct thread *thread, uintptr_t frame, uint32_t origin)
{
    for (uint32_t depth = thread->control.depth; depth > 0 && thread->open[depth - 1].frame <= frame;
         depth--) {
        const struct open_region *open = &thread->open[depth - 1];

        if (open->frame < frame || open_began_at(open, origin))
            return false;
    }
    return true;
}

MARKER_STEP static bool begin_steadily(uint64_t region, uintptr_t frame, uint32_t origin, const char *name)
{
    const struct process *process = this_process();
    struct thread *thread = start_steadily(process, frame);

    if (!thread)
        return regions_begin(region, frame, origin, name);
    uint64_t known = origin & ORIGIN_NAMED_AT_RUN_TIME ? names_hash(name) : region;
    uint32_t set = set_find(process, thread->control.set, known);
    uint32_t slot = 0;

    /* A set without entries may be from an earlier recording, which asked for other regions. */
    if (!set || !arena_stats(process, set)->entries || thread->until_probe <= 1 ||
        !is_tidy(thread, frame, origin) || !find_slot(process, thread, set, set, &slot)) {
        leave_steadily(thread);
        return regions_begin(region, frame, origin, name);
    }
    struct open_region *open = &thread->open[thread->control.depth++];

    thread->until_probe--;
    arena_stats(process, set)->entries++;
    regions_note_counted(process, set, slot);
    *open = (struct open_region){known, frame, origin, (uint16_t)set, (uint16_t)slot, __builtin_ia32_rdtsc()};
    return finish_steadily(process, thread, set, slot, open->started);
}

bool steady_begin(uint64_t region, uintptr_t frame, uintptr_t site)
{
    return begin_steadily(region, frame, (uint32_t)site << ORIGIN_SITE_SHIFT, NULL);
}

bool steady_begin_named(const char *name, uintptr_t frame, uintptr_t site)
{
    return begin_steadily(RUN_TIME_REGION, frame,
                          (uint32_t)site << ORIGIN_SITE_SHIFT | ORIGIN_NAMED_AT_RUN_TIME, name);
}

bool steady_end(uint64_t region, uintptr_t frame)
{
    const struct process *process = this_process();
    struct thread *thread = start_steadily(process, frame);

    if (!thread)
        return regions_end(region, frame);
    uint32_t depth = thread->control.depth ? thread->control.depth - 1 : 0;
    const struct open_region *open = &thread->open[depth];
    uint32_t set = context_at(thread, depth);
    uint32_t slot = 0;

    if (!thread->control.depth || open->frame != frame || !open_is_ended_by(open, region) || !open->started ||
        (open->origin & (ORIGIN_PROBED | ORIGIN_LENT)) || arena_of(process)->sets[open->set].inheritance ||
        (context_is_counted(process, thread, set) &&
         !find_slot(process, thread, set, context_slot_at(thread, depth), &slot))) {
        leave_steadily(thread);
        return regions_end(region, frame);
    }
    uint64_t now = __builtin_ia32_rdtsc();

    arena_stats(process, open->set)->latencies[histogram_bucket(now - open->started)]++;
    thread->control.depth = depth;
    return finish_steadily(process, thread, set, slot, now);
}
