/*
 * The markers. A thread keeps a stack of its open regions, each with the address of the frame that began it.
 * That tells an END its own BEGIN in a recursion, and shows which regions a longjmp has left.
 */
#include "thread.h"

/* A probe costs about a microsecond. A thread passes one about this often, which is a few milliseconds. */
#define PROBE_SPACING_CYCLES 8000000UL
#define MAX_PROBE_PERIOD (1U << 24)
/* For the regions that a thread has open beyond THREAD_OWN_DEPTH. */
#define OVERFLOW_BYTES (1UL << 20)

/* SplitMix64. */
static uint32_t random_below(struct thread *thread, uint32_t limit)
{
    uint64_t bits = thread->random += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (uint32_t)((bits >> 32) * limit >> 32);
}

static bool has_room(struct process *process, struct thread *thread)
{
    if (thread->control.depth < THREAD_OWN_DEPTH)
        return true;
    if (!thread_is_armed(thread))
        return false;
    if (!thread->record->overflow) {
        uint64_t bytes = process->control.makes_no_calls ? process->geometry.own_bytes : OVERFLOW_BYTES;

        thread->record->overflow = (uint16_t)reserve_take_slot(process, bytes);
        thread->record->overflow_depth = thread->record->overflow ? bytes / sizeof(struct open_region) : 0;
    }
    return thread->control.depth - THREAD_OWN_DEPTH < thread->record->overflow_depth;
}

static void close_at(struct visit *visit, uint32_t depth)
{
    struct thread *thread = visit->thread;
    const struct open_region *open = thread_open_at(thread, depth);
    /* Never below `depth`, even if a signal handler that caught an exception has closed regions meanwhile. */
    uint32_t top = thread->control.depth > depth ? thread->control.depth - 1 : depth;

    if (open->started && thread_is_armed(thread)) {
        arena_stats(visit->process, open->set)
            ->latencies[histogram_bucket(visit_time(visit) - open->started)]++;
        if (open->origin & ORIGIN_PROBED)
            probe_exit(open->region, open->set, depth);
    }
    if (depth < top)
        inheritance_leave_sets(visit->process, thread);
    inheritance_end_region(visit->process, thread, depth);
    /* Regions may overlap without nesting. */
    for (uint32_t above = depth; above < top; above++)
        *thread_open_at(thread, above) = *thread_open_at(thread, above + 1);
    thread->control.depth = top;
    if (depth < top && thread_is_armed(thread))
        context_find_from(thread, depth);
}

/* `late` if the regions' frames have been gone for a while, because no code of ours saw them go. */
static void close_down_to(struct visit *visit, uint32_t depth, bool late)
{
    while (visit->thread->control.depth > depth) {
        if (late && thread_is_armed(visit->thread))
            arena_count_loss(visit->process, ARENA_LOST_ENDS);
        close_at(visit, visit->thread->control.depth - 1);
    }
}

static void close_deeper_frames(struct visit *visit, uintptr_t frame, bool late)
{
    uint32_t depth = visit->thread->control.depth;

    while (depth > 0 && thread_open_at(visit->thread, depth - 1)->frame < frame)
        depth--;
    close_down_to(visit, depth, late);
}

/* The same marker cannot be open twice in one frame: that was an earlier call of the function. */
static void close_earlier_call(struct visit *visit, uintptr_t frame, uint32_t origin)
{
    struct thread *thread = visit->thread;

    for (uint32_t depth = thread->control.depth;
         depth-- > 0 && thread_open_at(thread, depth)->frame == frame;) {
        if (open_began_at(thread_open_at(thread, depth), origin))
            close_down_to(visit, depth, true);
    }
}

/* Counts down a random number of entries, whose mean follows their rate. */
static bool is_time_to_probe(struct thread *thread)
{
    if (--thread->until_probe)
        return false;
    uint64_t now = __builtin_ia32_rdtsc();
    uint64_t spacing = now - thread->last_probe;

    if (spacing < PROBE_SPACING_CYCLES / 2 && thread->probe_period < MAX_PROBE_PERIOD)
        thread->probe_period *= 2;
    else if (spacing > PROBE_SPACING_CYCLES * 2 && thread->probe_period > 1)
        thread->probe_period /= 2;
    thread->last_probe = now;
    thread->until_probe = 1 + random_below(thread, 2 * thread->probe_period - 1);
    return true;
}

/* The choice is random, so that work with a period of its own cannot fall in step with it. */
static uint32_t slot_for_entry(const struct visit *visit, uint32_t set, bool is_first)
{
    struct process *process = visit->process;
    uint32_t every = process->request->every;

    if (process->request->in_bursts)
        return visit->burst ? set_sample(process, set, visit->burst) : 0;
    if (every <= 1 || is_first)
        return set;
    if (random_below(visit->thread, every) != 0)
        return 0;
    return set_sample(process, set, random_below(visit->thread, ARENA_SAMPLES));
}

void regions_note_counted(const struct process *process, uint32_t set, uint32_t slot)
{
    if (slot == set)
        arena_stats(process, set)->counted_entries++;
    else if (slot)
        arena_stats(process, slot)->entries++;
}

static void count_entry(struct visit *visit, struct open_region *open, uint32_t depth)
{
    if (!context_enter(visit->thread, depth))
        return;
    struct arena_set_stats *stats = arena_stats(visit->process, open->set);
    bool is_first = stats->entries++ == 0;

    open->slot = (uint16_t)slot_for_entry(visit, open->set, is_first);
    regions_note_counted(visit->process, open->set, open->slot);
    if (is_first || is_time_to_probe(visit->thread)) {
        open->origin |= ORIGIN_PROBED;
        probe_enter(open->region, open->set, depth);
        visit->now = 0;
    }
    open->started = visit_time(visit);
}

/* With no room to remember it, an entry is still right if it leaves the context, and the slot, as they are.
 */
static void count_too_deep(const struct process *process, const struct thread *thread, uint64_t region)
{
    struct arena_set_stats *stats = arena_stats(process, thread->control.set);

    if (arena_of(process)->sets[thread->control.set].region != region) {
        arena_count_loss(process, ARENA_LOST_DEPTH);
        return;
    }
    stats->entries++;
    regions_note_counted(process, thread->control.set, thread->slot);
}

__attribute__((noinline)) bool regions_begin(uint64_t region, uintptr_t frame, uint32_t origin,
                                             const char *name)
{
    struct visit visit;

    if (!visit_start(&visit, frame)) {
        if (visit.thread && thread_is_armed(visit.thread))
            arena_count_loss(visit.process, ARENA_LOST_IN_SIGNAL);
        return visit_abandon(&visit);
    }
    struct thread *thread = visit.thread;

    close_deeper_frames(&visit, frame, true);
    close_earlier_call(&visit, frame, origin);
    if ((origin & ORIGIN_NAMED_AT_RUN_TIME) && thread_is_armed(thread))
        region = names_add(visit.process, name);
    if (has_room(visit.process, thread)) {
        struct open_region *open = thread_open_at(thread, thread->control.depth);

        *open = (struct open_region){.region = region, .frame = frame, .origin = origin};
        if (thread_is_armed(thread))
            count_entry(&visit, open, thread->control.depth);
        thread->control.depth++;
    } else if (thread_is_armed(thread)) {
        count_too_deep(visit.process, thread, region);
    }
    return visit_finish(&visit);
}

__attribute__((noinline)) bool regions_end(uint64_t region, uintptr_t frame)
{
    struct visit visit;

    if (!visit_start(&visit, frame))
        return visit_abandon(&visit);
    struct thread *thread = visit.thread;

    close_deeper_frames(&visit, frame, true);
    for (uint32_t depth = thread->control.depth;
         depth-- > 0 && thread_open_at(thread, depth)->frame == frame;) {
        if (open_is_ended_by(thread_open_at(thread, depth), region)) {
            close_at(&visit, depth);
            break;
        }
    }
    return visit_finish(&visit);
}

bool regions_unwind(uint64_t unused, uintptr_t frame)
{
    struct visit visit;
    struct thread *thread = this_process() ? home_thread(false) : NULL;

    (void)unused;
    /* The jump came from a signal handler that had interrupted a marker. */
    if (thread && thread->busy < frame)
        thread->busy = 0;
    if (thread && thread->in_clock < frame)
        thread->in_clock = 0;
    if (!visit_start(&visit, frame))
        return visit_abandon(&visit);
    close_deeper_frames(&visit, frame, false);
    return visit_finish(&visit);
}
