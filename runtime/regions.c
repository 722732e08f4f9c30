/*
 * The markers and gates. A thread keeps a stack of its open regions, each with the address of the frame that
 * began it. That tells an END its own BEGIN in a recursion, and shows which regions a longjmp has left.
 */
#include "runtime.h"

#include <immintrin.h>

/* A probe costs about a microsecond. A thread passes one about this often, which is a few milliseconds. */
#define PROBE_SPACING_CYCLES 8000000UL
#define MAX_PROBE_PERIOD (1U << 24)

/* Never the value of a gate. */
#define NO_GATE UINT32_MAX

static bool is_armed(const struct thread *thread)
{
    return thread->control.set != 0;
}

static struct arena_set_stats *stats_of(uint32_t set)
{
    return arena_slot(this_process(), set);
}

static struct open_region *open_at(struct thread *thread, uint32_t depth)
{
    if (depth < THREAD_OWN_DEPTH)
        return &thread->open[depth];
    return (struct open_region *)arena_slot(this_process(), thread->record->overflow) +
           (depth - THREAD_OWN_DEPTH);
}

static bool has_room(struct thread *thread)
{
    struct process *process = this_process();

    if (thread->depth < THREAD_OWN_DEPTH)
        return true;
    if (!is_armed(thread))
        return false;
    if (!thread->record->overflow)
        thread->record->overflow = arena_take_slot(process);
    return thread->record->overflow &&
           thread->depth - THREAD_OWN_DEPTH < process->geometry.stride / sizeof(struct open_region);
}

static uint32_t set_at(struct thread *thread, uint32_t depth)
{
    uint32_t set = depth ? open_at(thread, depth - 1)->set : 0;

    /* The collector zeroes the deeper entries when it leaves. */
    return set ? set : thread->record->root;
}

static bool is_selected(const struct control_request *request, uint64_t region)
{
    for (unsigned i = 0; i < request->region_count && i < CONTROL_MAX_REGIONS; i++) {
        if (request->regions[i] == region)
            return true;
    }
    return request->region_count == 0;
}

/* Returns 0 if the region is not to be counted, or cannot be. */
static uint32_t set_for(const struct thread *thread, uint32_t enclosing, uint64_t region)
{
    struct process *process = this_process();

    if (enclosing == thread->record->root && !is_selected(&process->control.request, region))
        return 0;
    uint32_t set = set_enter(process, enclosing, region);

    if (!set)
        arena_count_loss(process, ARENA_LOST_CONTEXTS);
    return set;
}

static void find_sets_from(struct thread *thread, uint32_t depth)
{
    for (; depth < thread->depth; depth++) {
        struct open_region *open = open_at(thread, depth);
        uint32_t enclosing = set_at(thread, depth);
        uint32_t set = set_for(thread, enclosing, open->region);

        open->set = set ? set : enclosing;
    }
}

static uint32_t executable_gate(const struct process *process)
{
    return process->executable ? *(const volatile uint32_t *)process->executable->gate : 0;
}

static uint16_t semaphore_of(uint32_t gate)
{
    return (uint16_t)gate;
}

/* Gates are raised one module at a time, and the thread must not settle down while the executable's is up. */
static uint32_t requested_session(const struct process *process, uint32_t gate)
{
    bool raised = semaphore_of(gate) || this_gate.semaphore;

    return raised ? __atomic_load_n(&process->control.request.session, __ATOMIC_ACQUIRE) : 0;
}

/* Tells the gates which body this thread belongs in, for as long as the executable's gate has this value. */
static void publish(struct thread *thread, const struct process *process, uint32_t gate)
{
    thread->counting = is_armed(thread) && (process->whole || thread->control.set != thread->record->root);
    if (process->control.thread_word_offset)
        *thread_word(process) = (uintptr_t)thread | (thread->counting ? CONTROL_THREAD_COUNTING : 0);
    if (process->executable) {
        volatile struct control_thread_gates *gates =
            (void *)(thread_pointer() + process->thread_gates_offset);
        bool in_twin = thread->counting && semaphore_of(gate);

        gates->counting = in_twin ? gate : NO_GATE;
        gates->idle = in_twin ? NO_GATE : gate;
    }
}

static void follow(struct thread *thread, uint32_t session)
{
    bool armed = thread_follow(thread, session);

    for (uint32_t depth = 0; depth < thread->depth; depth++) {
        thread->open[depth].started = 0;
        thread->open[depth].probed = false;
    }
    if (armed) {
        find_sets_from(thread, 0);
        thread_switch_set(thread, set_at(thread, thread->depth), __rdtsc());
    }
}

/* One call from the program, from the moment that it has the thread's state to itself. */
struct visit {
    struct thread *thread;
    uint32_t gate;
    uint64_t now; /* 0 until it is needed */
};

static uint64_t time_of(struct visit *visit)
{
    if (!visit->now)
        visit->now = __rdtsc();
    return visit->now;
}

/* Fails if there is no state yet, or in a signal handler that interrupted another visit. */
static inline bool start_visit(struct visit *visit, uintptr_t frame)
{
    const struct process *process = this_process();
    struct thread *thread = visit->thread = process ? home_thread(this_gate.semaphore) : NULL;

    /* A visit in a frame that is not above this one was cut short by a longjmp out of a handler. */
    if (!thread || thread->busy > frame)
        return false;
    thread->busy = frame;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    visit->now = 0;
    visit->gate = executable_gate(process);
    uint32_t session = requested_session(process, visit->gate);

    if (thread->session != session)
        follow(thread, session);
    return true;
}

static bool goes_to_twin(const struct thread *thread)
{
    return thread && thread->counting && this_module.admitted;
}

static inline bool finish_visit(struct visit *visit)
{
    struct thread *thread = visit->thread;

    if (is_armed(thread)) {
        uint32_t set = set_at(thread, thread->depth);

        if (set != thread->control.set)
            thread_switch_set(thread, set, time_of(visit));
    }
    publish(thread, this_process(), visit->gate);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->busy = 0;
    return goes_to_twin(thread);
}

static void close_at(struct visit *visit, uint32_t depth)
{
    struct thread *thread = visit->thread;
    const struct open_region *open = open_at(thread, depth);

    if (open->started && is_armed(thread)) {
        stats_of(open->set)->latencies[histogram_bucket(time_of(visit) - open->started)]++;
        if (open->probed)
            probe_exit(open->region, open->set, depth);
    }
    thread->depth--;
    if (depth == thread->depth)
        return;
    /* Regions may overlap without nesting. */
    for (uint32_t above = depth; above < thread->depth; above++)
        *open_at(thread, above) = *open_at(thread, above + 1);
    if (is_armed(thread))
        find_sets_from(thread, depth);
}

/* `late` if the regions' frames have been gone for a while, because no code of ours saw them go. */
static void close_down_to(struct visit *visit, uint32_t depth, bool late)
{
    while (visit->thread->depth > depth) {
        if (late && is_armed(visit->thread))
            arena_count_loss(this_process(), ARENA_LOST_ENDS);
        close_at(visit, visit->thread->depth - 1);
    }
}

static void close_deeper_frames(struct visit *visit, uintptr_t frame, bool late)
{
    uint32_t depth = visit->thread->depth;

    while (depth > 0 && open_at(visit->thread, depth - 1)->frame < frame)
        depth--;
    close_down_to(visit, depth, late);
}

/* The same marker cannot be open twice in one frame: that was an earlier call of the function. */
static void close_earlier_call(struct visit *visit, uintptr_t frame, uintptr_t site)
{
    for (uint32_t depth = visit->thread->depth;
         depth-- > 0 && open_at(visit->thread, depth)->frame == frame;) {
        if (open_at(visit->thread, depth)->site == site)
            close_down_to(visit, depth, true);
    }
}

/* Counts down a random number of entries, whose mean follows their rate. */
static bool is_time_to_probe(struct thread *thread)
{
    if (--thread->until_probe)
        return false;
    uint64_t now = __rdtsc();
    uint64_t spacing = now - thread->last_probe;
    uint32_t random = (uint32_t)(now * 0x9e3779b97f4a7c15 >> 32);

    if (spacing < PROBE_SPACING_CYCLES / 2 && thread->probe_period < MAX_PROBE_PERIOD)
        thread->probe_period *= 2;
    else if (spacing > PROBE_SPACING_CYCLES * 2 && thread->probe_period > 1)
        thread->probe_period /= 2;
    thread->last_probe = now;
    thread->until_probe = 1 + random % (2 * thread->probe_period - 1);
    return true;
}

static void count_entry(struct visit *visit, struct open_region *open, uint32_t depth)
{
    uint32_t enclosing = set_at(visit->thread, depth);
    uint32_t set = set_for(visit->thread, enclosing, open->region);

    open->set = set ? set : enclosing;
    if (!set)
        return;
    open->probed = stats_of(set)->entries++ == 0 || is_time_to_probe(visit->thread);
    if (open->probed) {
        probe_enter(open->region, set, depth);
        visit->now = 0;
    }
    open->started = time_of(visit);
}

/* With no room to remember it, an entry is still right if it leaves the context as it is. */
static void count_too_deep(const struct thread *thread, uint64_t region)
{
    const struct process *process = this_process();

    if (arena_of(process)->sets[thread->control.set].region == region)
        stats_of(thread->control.set)->entries++;
    else
        arena_count_loss(process, ARENA_LOST_DEPTH);
}

bool regions_begin(uint64_t region, uintptr_t frame, uintptr_t site)
{
    struct visit visit;

    if (!start_visit(&visit, frame)) {
        if (visit.thread && is_armed(visit.thread))
            arena_count_loss(this_process(), ARENA_LOST_IN_SIGNAL);
        return goes_to_twin(visit.thread);
    }
    struct thread *thread = visit.thread;

    close_deeper_frames(&visit, frame, true);
    close_earlier_call(&visit, frame, site);
    if (has_room(thread)) {
        struct open_region *open = open_at(thread, thread->depth);

        *open = (struct open_region){.region = region, .frame = frame, .site = site};
        if (is_armed(thread))
            count_entry(&visit, open, thread->depth);
        thread->depth++;
    } else if (is_armed(thread)) {
        count_too_deep(thread, region);
    }
    return finish_visit(&visit);
}

bool regions_end(uint64_t region, uintptr_t frame)
{
    struct visit visit;

    if (!start_visit(&visit, frame))
        return goes_to_twin(visit.thread);
    close_deeper_frames(&visit, frame, true);
    for (uint32_t depth = visit.thread->depth; depth-- > 0 && open_at(visit.thread, depth)->frame == frame;) {
        if (open_at(visit.thread, depth)->region == region) {
            close_at(&visit, depth);
            break;
        }
    }
    return finish_visit(&visit);
}

bool regions_unwind(uint64_t unused, uintptr_t frame)
{
    struct visit visit;

    (void)unused;
    if (!start_visit(&visit, frame))
        return goes_to_twin(visit.thread);
    close_deeper_frames(&visit, frame, false);
    return finish_visit(&visit);
}

bool regions_route(void)
{
    struct visit visit;

    return start_visit(&visit, (uintptr_t)&visit) ? finish_visit(&visit) : goes_to_twin(visit.thread);
}
