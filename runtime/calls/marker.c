#include "calls/marker.h"

#include "arch/arch.h"
#include "arch/asm_offsets.h"
#include "arena/names.h"
#include "arena/reserve.h"
#include "arena/sets.h"
#include "calls/runtime_call.h"
#include "layout/arena.h"
#include "layout/histogram.h"
#include "regions/context.h"
#include "regions/inheritance.h"
#include "state/arena_access.h"
#include "state/module.h"
#include "state/process.h"
#include "state/this_thread.h"
#include "state/thread.h"

/* A probe costs about a microsecond. A thread passes one about this often, which is a few milliseconds. */
#define PROBE_SPACING_CYCLES 8000000UL
#define MAX_PROBE_PERIOD (1U << 24)
/* For the regions that a thread has open beyond THREAD_OWN_DEPTH. */
#define OVERFLOW_BYTES (1UL << 20)

/* SplitMix64. */
static uint32_t random_below(struct runtime_thread *thread, uint32_t limit)
{
    uint64_t bits = thread->random += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (uint32_t)((bits >> 32) * limit >> 32);
}

/* Whether the stack can take another region. It gets the buffer for deep ones when that is first needed. */
static bool has_room_to_open(struct runtime_process *process, struct runtime_thread *thread)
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

/* Records the region's latency, and takes it out of the stack. */
static void close_at(struct runtime_call *call, uint32_t depth)
{
    struct runtime_thread *thread = call->thread;
    const struct open_region *open = thread_open_at(thread, depth);
    /* Never below `depth`, even if a signal handler that caught an exception has closed regions meanwhile. */
    uint32_t top = thread->control.depth > depth ? thread->control.depth - 1 : depth;

    if (open->started && thread_is_armed(thread)) {
        arena_stats(call->process, open->set)
            ->latencies[histogram_bucket(runtime_call_time(call) - open->started)]++;
        if (open->origin & ORIGIN_PROBED)
            probe_exit(open->region, open->set, depth);
    }
    if (depth < top)
        inheritance_leave_sets(call->process, thread);
    inheritance_end_region(call->process, thread, depth);
    /* Regions may overlap without nesting. */
    for (uint32_t above = depth; above < top; above++)
        *thread_open_at(thread, above) = *thread_open_at(thread, above + 1);
    thread->control.depth = top;
    if (depth < top && thread_is_armed(thread))
        context_find_from(thread, depth);
}

/* `late` means that the regions were left some time ago, through plain code. What ran since then was counted
 * in them, which is a loss. */
static void close_down_to(struct runtime_call *call, uint32_t depth, bool late)
{
    while (call->thread->control.depth > depth) {
        if (late && thread_is_armed(call->thread))
            arena_count_loss(call->process, ARENA_LOST_ENDS);
        close_at(call, call->thread->control.depth - 1);
    }
}

static void close_deeper_frames(struct runtime_call *call, uintptr_t frame, bool late)
{
    uint32_t depth = call->thread->control.depth;

    while (depth > 0 && thread_open_at(call->thread, depth - 1)->frame < frame)
        depth--;
    close_down_to(call, depth, late);
}

/* One marker cannot be open twice in one frame. So if it is open, an earlier call of the function left it
 * so. */
static void close_earlier_call(struct runtime_call *call, uintptr_t frame, uint32_t origin)
{
    struct runtime_thread *thread = call->thread;

    for (uint32_t depth = thread->control.depth;
         depth-- > 0 && thread_open_at(thread, depth)->frame == frame;) {
        if (open_began_at(thread_open_at(thread, depth), origin))
            close_down_to(call, depth, true);
    }
}

/* Counts down a random number of entries, whose mean adapts so that probes are PROBE_SPACING_CYCLES apart. */
static bool is_time_to_probe(struct runtime_thread *thread)
{
    if (--thread->until_probe)
        return false;
    uint64_t now = arch_cycles();
    uint64_t spacing = now - thread->last_probe;

    if (spacing < PROBE_SPACING_CYCLES / 2 && thread->probe_period < MAX_PROBE_PERIOD)
        thread->probe_period *= 2;
    else if (spacing > PROBE_SPACING_CYCLES * 2 && thread->probe_period > 1)
        thread->probe_period /= 2;
    thread->last_probe = now;
    thread->until_probe = 1 + random_below(thread, 2 * thread->probe_period - 1);
    return true;
}

/* The slot that counts this execution, or 0 if it is not in the sample. The choice is random, so that work
 * with a period of its own cannot fall in step with it. */
static uint32_t slot_for_entry(const struct runtime_call *call, uint32_t set, bool is_first)
{
    struct runtime_process *process = call->process;
    uint32_t every = process->request->every;

    if (process->request->in_bursts)
        return call->burst ? set_sample(process, set, call->burst) : 0;
    if (every <= 1 || is_first)
        return set;
    if (random_below(call->thread, every) != 0)
        return 0;
    return set_sample(process, set, random_below(call->thread, ARENA_SAMPLES));
}

static void count_entry(struct runtime_call *call, struct open_region *open, uint32_t depth)
{
    if (!context_enter(call->thread, depth))
        return;
    struct arena_set_stats *stats = arena_stats(call->process, open->set);
    bool is_first = stats->entries++ == 0;

    open->slot = (uint16_t)slot_for_entry(call, open->set, is_first);
    set_count_entry(call->process, open->set, open->slot);
    if (is_first || is_time_to_probe(call->thread)) {
        open->origin |= ORIGIN_PROBED;
        probe_enter(open->region, open->set, depth);
        /* The probe's time is not the region's. */
        call->now = 0;
    }
    open->started = runtime_call_time(call);
}

/* For an entry that the stack has no room for. If it is to the innermost region again, as in a recursion, the
 * context stays the same and only its latency is lost. */
static void count_too_deep(const struct runtime_process *process, const struct runtime_thread *thread,
                           uint64_t region)
{
    struct arena_set_stats *stats = arena_stats(process, thread->control.set);

    if (arena_of(process)->sets[thread->control.set].region != region) {
        arena_count_loss(process, ARENA_LOST_DEPTH);
        return;
    }
    stats->entries++;
    set_count_entry(process, thread->control.set, thread->slot);
}

/* These two are not inlined, so that the fast path does not have to save their registers. */
__attribute__((noinline)) bool marker_begin(uint64_t region, uintptr_t frame, uint32_t origin,
                                            const char *name)
{
    struct runtime_call call;

    if (!runtime_call_start(&call, frame)) {
        if (call.thread && thread_is_armed(call.thread))
            arena_count_loss(call.process, ARENA_LOST_IN_SIGNAL);
        return runtime_call_abandon(&call);
    }
    struct runtime_thread *thread = call.thread;

    close_deeper_frames(&call, frame, true);
    close_earlier_call(&call, frame, origin);
    if ((origin & ORIGIN_NAMED_AT_RUN_TIME) && thread_is_armed(thread))
        region = names_add(call.process, name);
    if (has_room_to_open(call.process, thread)) {
        struct open_region *open = thread_open_at(thread, thread->control.depth);

        *open = (struct open_region){.region = region, .frame = frame, .origin = origin};
        if (thread_is_armed(thread))
            count_entry(&call, open, thread->control.depth);
        thread->control.depth++;
    } else if (thread_is_armed(thread)) {
        count_too_deep(call.process, thread, region);
    }
    return runtime_call_finish(&call);
}

__attribute__((noinline)) bool marker_end(uint64_t region, uintptr_t frame)
{
    struct runtime_call call;

    if (!runtime_call_start(&call, frame))
        return runtime_call_abandon(&call);
    struct runtime_thread *thread = call.thread;

    close_deeper_frames(&call, frame, true);
    for (uint32_t depth = thread->control.depth;
         depth-- > 0 && thread_open_at(thread, depth)->frame == frame;) {
        if (open_is_ended_by(thread_open_at(thread, depth), region)) {
            close_at(&call, depth);
            break;
        }
    }
    return runtime_call_finish(&call);
}

bool marker_unwind(uint64_t unused, uintptr_t frame)
{
    struct runtime_call call;
    struct runtime_thread *thread = this_process() ? this_thread() : NULL;

    (void)unused;
    /* If the runtime was at work in a deeper frame, a signal handler interrupted it and jumped here. */
    if (thread && thread->busy < frame)
        thread->busy = 0;
    if (thread && thread->in_clock < frame)
        thread->in_clock = 0;
    if (!runtime_call_start(&call, frame))
        return runtime_call_abandon(&call);
    close_deeper_frames(&call, frame, false);
    return runtime_call_finish(&call);
}
