/* What each thread has to itself: its open regions, and where it counts. */
#pragma once

#include "layout/clock.h"
#include "layout/region.h"
#include "layout/trace.h"
#include "process.h"
#include "quiet.h"

#pragma GCC visibility push(hidden)

struct open_region {
    uint64_t region;
    uintptr_t frame;
    uint32_t origin; /* the low bits of its BEGIN's address, and the ORIGIN_ flags */
    uint16_t set;
    uint16_t slot;    /* where this execution is counted, outside bursts: the set, a sample of it, or 0 */
    uint64_t started; /* 0 if this recording did not see the BEGIN */
};

/* The name of a region that was named at run time may be gone by its END, which closes the innermost such. */
static inline bool open_is_ended_by(const struct open_region *open, uint64_t region)
{
    return region == (open->origin & ORIGIN_NAMED_AT_RUN_TIME ? RUN_TIME_REGION : open->region);
}

static inline bool open_began_at(const struct open_region *open, uint32_t origin)
{
    return (open->origin & ~(ORIGIN_PROBED | ORIGIN_LENT)) == origin;
}

/* So often in a row, the clock leaves a twin's lanes empty to get it into its third body. */
#define TRACE_ATTEMPTS 64

struct thread_trace {
    uintptr_t chunk; /* or 0 */
    bool is_wanted;
    bool in_window;
    bool in_gap;
    uint8_t trace_break; /* for the next sync */
    uint32_t attempts;
};

struct thread {
    struct control_thread control;
    uint32_t session; /* the request that it follows, or 0 */
    uint32_t slot;    /* the one that it counts in, or 0 */
    uintptr_t busy;   /* the frame of the marker that is at work on this struct, or 0 */
    /* While the gate is below this, a marker only has to note its region, which entry.S does by itself. It is
     * 0 during a visit. */
    uint64_t quiet_below;
    struct transfer_table *transfers; /* NULL until it is needed for this request */
    struct open_region outside; /* in a frame above all others, so that entry.S needs no test for depth 0 */
    struct open_region open[THREAD_OWN_DEPTH];
    struct arena_thread *record;
    /* As in control_process.arenas_made: the arena that `record` is in, and the last that the thread has
     * left. */
    uint64_t record_arena;
    uint64_t has_left_arena;
    uint64_t gate_at_last_try; /* to leave it, plus 1 */
    /* Like `busy`, for clock.c, which leaves the markers of a signal handler free to work. */
    uintptr_t in_clock;

    uint32_t inheritance;         /* the innermost open one that it has borrowed, or 0 */
    uint32_t inherited_chain;     /* the regions of that loan, */
    uint32_t base_set;            /* and the context that they make */
    uint64_t inheritances_closed; /* the process's count, when those were last worked out */
    bool knows_inheritance;       /* it has looked at the GS base that it started with */
    bool segment_is_slot;
    uint32_t idle_segment; /* its GS base while it does not count: the loan for threads that it starts */
    uint16_t lent[THREAD_OWN_DEPTH]; /* the loan of each open region that has ORIGIN_LENT */
    uint32_t threads_started;
    uint32_t starts_in;          /* the slot that the last of them has inherited, or 0 */
    const uintptr_t *new_handle; /* where the call under way will put the new thread's pthread_t, or NULL */

    /* While the gate is this, steady.c may take markers, with the request as it was at the last visit. */
    uint64_t steady_gate;
    bool in_bursts;
    uint32_t burst;
    uint32_t until_probe;
    uint32_t probe_period;
    uint64_t last_probe;
    uint64_t random;
    struct thread_trace trace;
};

_Static_assert(offsetof(struct module, thread_word_offset) == MODULE_THREAD_WORD_OFFSET &&
                   offsetof(struct thread, quiet_below) == THREAD_QUIET_BELOW &&
                   offsetof(struct thread, control.depth) == THREAD_DEPTH &&
                   offsetof(struct module, transfer_tag) == MODULE_TRANSFER_TAG &&
                   offsetof(struct thread, slot) == THREAD_SLOT &&
                   offsetof(struct thread, transfers) == THREAD_TRANSFERS &&
                   offsetof(struct thread, open) == THREAD_OPEN &&
                   offsetof(struct open_region, region) == OPEN_REGION &&
                   offsetof(struct open_region, frame) == OPEN_FRAME &&
                   offsetof(struct open_region, origin) == OPEN_ORIGIN &&
                   sizeof(struct open_region) == 1 << OPEN_SIZE_BITS,
               "quiet.h is out of date");

static inline bool thread_is_armed(const struct thread *thread)
{
    return thread->control.set != 0;
}

static inline struct open_region *thread_open_at(struct thread *thread, uint32_t depth)
{
    if (depth < THREAD_OWN_DEPTH)
        return &thread->open[depth];
    return (struct open_region *)arena_slot(this_process(), thread->record->overflow) +
           (depth - THREAD_OWN_DEPTH);
}

#ifdef RUNTIME_IN_EXECUTABLE
extern __thread struct thread executable_thread RUNTIME_PRIVATE(executable_thread)
    __attribute__((tls_model("local-exec")));

static inline struct thread *home_thread(bool may_create)
{
    (void)may_create;
    return &executable_thread;
}
#else
/* NULL if the executable is not annotated, and the thread has got no room in a pool. */
struct thread *home_thread(bool may_create) RUNTIME_PRIVATE(home_thread);
#endif

/* For a process whose executable is not annotated. NULL if there is no room. */
struct thread *thread_pool_claim(struct process *process) RUNTIME_PRIVATE(thread_pool_claim);
/* Maps room for so many threads ahead of time. */
void thread_pool_reserve(struct process *process, uint32_t threads) RUNTIME_PRIVATE(thread_pool_reserve);

/* NULL if it has none in the arena that the process has now. */
struct arena_thread *thread_record_in_arena(const struct process *process, const struct thread *thread)
    RUNTIME_PRIVATE(thread_record_in_arena);
/* NULL if there is no room. */
struct arena_thread *thread_add_record(struct process *process, struct thread *thread)
    RUNTIME_PRIVATE(thread_add_record);
bool thread_is_alive(uint32_t tid) RUNTIME_PRIVATE(thread_is_alive);
/* Such a child uses its parent thread's state, but has a GS base, an ID and a list of threads of its own. So
 * it must neither join the arena nor leave it. This may make a system call. */
bool thread_is_vfork_child(const struct process *process) RUNTIME_PRIVATE(thread_is_vfork_child);
/* For a thread that follows no request. The last to leave gives the arena back. */
void release_leave_arena(struct process *process, struct thread *thread, uint64_t gate)
    RUNTIME_PRIVATE(release_leave_arena);

/* Starts or stops following a request. Returns whether the thread can count, and then has a record. */
bool thread_follow(struct thread *thread, uint32_t session) RUNTIME_PRIVATE(thread_follow);
/* Moves the thread's time to another set or sample, or with 0 stops it. */
void thread_spend_time_in(struct thread *thread, uint32_t slot, uint64_t now)
    RUNTIME_PRIVATE(thread_spend_time_in);

/* ---- Traces ---- */

/* With room to align its chunks. */
#define TRACE_RING_BYTES (2UL * TRACE_CHUNK_BYTES * (TRACE_RING_CHUNKS + 2))

void tracing_note_load(const struct process *process) RUNTIME_PRIVATE(tracing_note_load);
void tracing_follow(const struct process *process, struct thread *thread, bool is_wanted)
    RUNTIME_PRIVATE(tracing_follow);
/* Has a sync come before the next record, if there is to be one. */
void tracing_pause(const struct process *process, struct thread *thread) RUNTIME_PRIVATE(tracing_pause);
void tracing_set_window(const struct process *process, struct thread *thread, bool is_open)
    RUNTIME_PRIVATE(tracing_set_window);
/* If the collector has caught up. */
void tracing_end_gap(const struct process *process, struct thread *thread) RUNTIME_PRIVATE(tracing_end_gap);

/* ---- Chains, loans and OpenMP ---- */

/* An open region may stand for a whole chain, in place of all that is around it. No name has so small a hash.
 */
static inline uint64_t region_of_chain(uint32_t chain)
{
    return chain + 1;
}

static inline uint32_t chain_of_region(uint64_t region)
{
    return (uint32_t)region - 1;
}

static inline bool region_is_chain(uint64_t region)
{
    return region - 1 <= MAX_CHAINS;
}

/* Returns `parent` if there is no room. */
uint32_t chain_extend(struct process *process, uint32_t parent, uint64_t region)
    RUNTIME_PRIVATE(chain_extend);
/* Of what it has borrowed, and its first `depth` open regions. */
uint32_t chain_of_thread(struct process *process, struct thread *thread, uint32_t depth)
    RUNTIME_PRIVATE(chain_of_thread);
uint32_t chain_of_set(struct process *process, uint32_t slot) RUNTIME_PRIVATE(chain_of_set);

/* Whether this thread's GS base is the runtime's to change. */
bool inheritance_owns_segment(const struct process *process) RUNTIME_PRIVATE(inheritance_owns_segment);
/* Call before the thread's GS base is first changed. */
void inheritance_take(struct process *process, struct thread *thread) RUNTIME_PRIVATE(inheritance_take);
/* Before and after a call that starts a thread. */
void inheritance_offer_to_new_thread(struct process *process, struct thread *thread, const uintptr_t *handle)
    RUNTIME_PRIVATE(inheritance_offer_to_new_thread);
void inheritance_hand_to_new_thread(struct process *process, struct thread *thread)
    RUNTIME_PRIVATE(inheritance_hand_to_new_thread);
/* Call before the region at this depth is closed. */
void inheritance_end_region(struct process *process, struct thread *thread, uint32_t depth)
    RUNTIME_PRIVATE(inheritance_end_region);
/* Call before the open regions get other sets, or none. */
void inheritance_leave_sets(struct process *process, struct thread *thread)
    RUNTIME_PRIVATE(inheritance_leave_sets);
/* The regions of the open ones among a loan and its ancestors. */
uint32_t inheritance_chain(struct process *process, uint32_t number) RUNTIME_PRIVATE(inheritance_chain);
/* Whether some loan has closed since inheritance_refresh(), which returns whether the thread's borrowed
 * regions changed. */
bool inheritance_is_stale(const struct process *process, const struct thread *thread)
    RUNTIME_PRIVATE(inheritance_is_stale);
bool inheritance_refresh(struct process *process, struct thread *thread) RUNTIME_PRIVATE(inheritance_refresh);

/* As an entry point leaves them on the stack, from where it loads them again. */
struct saved_registers {
    long sixth_argument;
    long fifth_argument;
    long arguments[4];
    long accumulator;
};

void openmp_start_team(struct process *process, struct thread *thread, struct saved_registers *registers)
    RUNTIME_PRIVATE(openmp_start_team);
void openmp_make_task(struct process *process, struct thread *thread, struct saved_registers *registers)
    RUNTIME_PRIVATE(openmp_make_task);
struct openmp_work;
/* What a stub is to open around its function, or REGION_NONE. */
uint64_t openmp_region_for(const struct openmp_work *work) RUNTIME_PRIVATE(openmp_region_for);

/* ---- Visits ---- */

/* One call from the program, from the moment that it has the thread's state to itself. */
struct visit {
    struct process *process;
    struct thread *thread;
    uint64_t gate;
    uint32_t burst;
    uint64_t now; /* 0 until it is needed */
};

/* Fails if there is no state for the thread, or in a signal handler that interrupted the runtime. */
bool visit_start(struct visit *visit, uintptr_t frame) RUNTIME_PRIVATE(visit_start);
/* Both return whether to go on in the twin. */
bool visit_finish(struct visit *visit) RUNTIME_PRIVATE(visit_finish);
bool visit_abandon(const struct visit *visit) RUNTIME_PRIVATE(visit_abandon);

void visit_direct_gates(const struct process *process, uint64_t gate, bool counting)
    RUNTIME_PRIVATE(visit_direct_gates);
void visit_select_counters(const struct process *process, struct thread *thread, uint32_t slot, uint64_t gate)
    RUNTIME_PRIVATE(visit_select_counters);

static inline uint64_t visit_time(struct visit *visit)
{
    if (!visit->now)
        visit->now = __builtin_ia32_rdtsc();
    return visit->now;
}

/* ---- Contexts, of an armed thread ---- */

static inline bool context_is_counted(const struct process *process, const struct thread *thread,
                                      uint32_t set)
{
    return process->whole || set != thread->record->root;
}

/* The one that the first `depth` open regions make, and where it is counted outside bursts. */
uint32_t context_at(struct thread *thread, uint32_t depth) RUNTIME_PRIVATE(context_at);
uint32_t context_slot_at(struct thread *thread, uint32_t depth) RUNTIME_PRIVATE(context_slot_at);
/* Gives an open region its set. False if it is not to be counted, or cannot be, and has the enclosing one. */
bool context_enter(struct thread *thread, uint32_t depth) RUNTIME_PRIVATE(context_enter);
void context_find_from(struct thread *thread, uint32_t depth) RUNTIME_PRIVATE(context_find_from);
/* Those of its loan and of all its open regions. */
void context_find_all(struct thread *thread) RUNTIME_PRIVATE(context_find_all);

/* Adds an entry of `set` to the slot that its execution is counted in, if any. */
void regions_note_counted(const struct process *process, uint32_t set, uint32_t slot)
    RUNTIME_PRIVATE(regions_note_counted);

/* ---- What entry.S calls. Each returns whether to go on in the twin. ---- */

bool steady_begin(uint64_t region, uintptr_t frame, uintptr_t site) RUNTIME_PRIVATE(steady_begin);
bool steady_begin_named(const char *name, uintptr_t frame, uintptr_t site)
    RUNTIME_PRIVATE(steady_begin_named);
bool steady_end(uint64_t region, uintptr_t frame) RUNTIME_PRIVATE(steady_end);
/* With ORIGIN_NAMED_AT_RUN_TIME, `name` is the region's. */
bool regions_begin(uint64_t region, uintptr_t frame, uint32_t origin, const char *name)
    RUNTIME_PRIVATE(regions_begin);
bool regions_end(uint64_t region, uintptr_t frame) RUNTIME_PRIVATE(regions_end);
bool regions_unwind(uint64_t unused, uintptr_t frame) RUNTIME_PRIVATE(regions_unwind);
/* These three answer otherwise; see layout/symbols.h. `linked`: the address of the clock_face in its module.
 */
bool tracing_sync(uintptr_t place, uint64_t descriptions, const uint64_t *registers)
    RUNTIME_PRIVATE(tracing_sync);
bool clock_check(struct clock_place place, uintptr_t linked) RUNTIME_PRIVATE(clock_check);
bool transfers_add(uint64_t target, uint64_t key, uintptr_t site) RUNTIME_PRIVATE(transfers_add);
bool events_route(void) RUNTIME_PRIVATE(events_route);

bool events_handle(enum runtime_event event, uintptr_t unused, uintptr_t site,
                   struct saved_registers *registers) RUNTIME_PRIVATE(events_handle);

#pragma GCC visibility pop
