/* What all threads share: the modules, the request that they follow, and the arena. */
#pragma once

#include "common.h"
#include "layout/arena.h"
#include "layout/control.h"
#include "layout/transfers.h"

#include <linux/filter.h>
#include <sys/un.h>

#pragma GCC visibility push(hidden)

struct process;
struct thread;

/* ---- Modules ---- */

struct module {
    struct control_module control;
    int64_t thread_word_offset; /* the process's */
    uint64_t transfer_tag;
    struct module *next;
    char *counters;
    uint64_t counters_size;
    const char *path; /* NULL for an executable that the loader was asked to run */
    const volatile uint64_t *gate;
    void (*probe_enter)(uint64_t region, uint64_t set, uint64_t depth);
    bool is_executable;
    bool admitted; /* it has counters in every set, so its twins may run */
    bool turned_away;
    uint16_t last_semaphore;
    uint32_t index; /* in the arena's table */
    uint64_t counters_offset;
    const struct module_anchor *anchor;
    uintptr_t code_start; /* of the mapping that holds the anchor */
    uintptr_t code_end;
};

/* The module that this copy of the runtime is in. */
extern struct module this_module __asm__(SYMBOL_NAME(SYMBOL_MODULE));
extern volatile uint64_t this_gate __asm__(SYMBOL_NAME(SYMBOL_GATE));
extern const struct module_anchor this_anchor __asm__(SYMBOL_NAME(SYMBOL_ANCHOR));
void probe_enter(uint64_t region, uint64_t set, uint64_t depth) RUNTIME_PRIVATE(probe_enter);
void probe_exit(uint64_t region, uint64_t set, uint64_t depth) RUNTIME_PRIVATE(probe_exit);

/* What the anchors of all loaded modules say, whether or not their constructors have run. */
struct survey {
    struct process *process;
    uint64_t library_counters_size;
    bool has_markers;
    bool uses_counter_base;
};
/* Also tells this module where its file is. */
void survey_modules(struct survey *survey) RUNTIME_PRIVATE(survey_modules);

/* Returns a descriptor, or -errno. */
long survey_open_file(const struct module *module) RUNTIME_PRIVATE(survey_open_file);
bool survey_program_is_dynamic(void) RUNTIME_PRIVATE(survey_program_is_dynamic);
/* The same only for the same build; 0 if no driver linked it. */
uint64_t survey_identity(const struct module *module) RUNTIME_PRIVATE(survey_identity);

static inline bool gate_is_raised(uint64_t gate)
{
    return (uint16_t)gate != 0;
}

/* `mark_limit` returns the soft limit on file locks. */
void module_start(struct process *process, char **environment, uint64_t (*mark_limit)(void))
    RUNTIME_PRIVATE(module_start);
void module_stop(void) RUNTIME_PRIVATE(module_stop);

/* ---- The process ---- */

/* Fixed when the first arena is made, since twins that are still running depend on it. */
struct geometry {
    uint64_t stride;
    uint32_t slot_capacity;
    uint64_t own_bytes;    /* a set's statistics and the executable's counters, in whole pages */
    uint64_t check_offset; /* from the start of a slot to its check word: see layout/control.h */
    uint64_t library_capacity;
    uint64_t library_used;
    uintptr_t origin; /* the address that GS moves to the start of a set's counters */
    uint64_t stray_bytes;
    bool maps_libraries_below; /* the second half of the slots lies before the arena, not after the first */
};

/* The size of each half of the arena's slots. */
static inline uint64_t geometry_half(const struct geometry *geometry)
{
    return geometry->stride * geometry->slot_capacity;
}

/* From the arena's address to where this offset in its file is mapped. It may wrap round. */
static inline uint64_t geometry_place(const struct geometry *geometry, uint64_t offset)
{
    uint64_t half = geometry_half(geometry);

    return geometry->maps_libraries_below && offset > ARENA_SLOTS_OFFSET + half
               ? offset - ARENA_SLOTS_OFFSET - 2 * half
               : offset;
}

/* From a set's counters to its libraries', and so from the origin to the stray area. */
static inline uint64_t geometry_library_distance(const struct geometry *geometry)
{
    uint64_t half = geometry_half(geometry);

    return geometry->maps_libraries_below ? -(ARENA_SLOTS_OFFSET + half) : half;
}

/* Slots that are mapped and not yet in use. Threads change it as one word, without the lock. */
struct slot_reserve {
    _Alignas(uint64_t) uint32_t next;
    uint32_t end;
};

/* What the process has mapped of its present arena. Each `_end` is an offset in that. */
struct arena_mappings {
    uint64_t threads_end;
    uint64_t sets_end;
    uint64_t names_end;
    uint64_t first_half_end;
    uint64_t second_half_end;
    uint64_t library_bytes; /* of each set */
    uint64_t buffer_bytes;  /* of all buffers */
    uint32_t slot_count;
    uint32_t separate_mappings; /* in the first half */
    uint32_t first_joined_slot; /* 0 if there is none */
    bool was_refused; /* a slot, in this recording, when the collector's allowance was `refused_at` */
    uint64_t refused_at;
    bool is_reserving;
    struct slot_reserve reserved_sets;
    struct slot_reserve reserved_buffers;
    uint32_t reserved_set_count; /* when they were mapped */
    /* For release.c: */
    bool has_shared_buffers; /* whose addresses twins hold, where a signal handler may interrupt them */
    uint64_t made_at_tick;
    uint32_t last_user; /* the index of a thread's record */
    uint32_t unknown_heir;
    uint32_t late_threads;
};

/* See chains.c. */
#define MAX_CHAINS 1024
struct chain_link {
    uint64_t region;
    uint32_t parent;
    uint32_t state;
};

/* See inheritance.c. A loan's number must fit in a GS base that does no harm: see arena.c. */
#define MAX_INHERITANCES 1024UL
#define MAX_HANDOFFS 1024
struct inheritance {
    uint64_t region;
    uint64_t closed_before; /* the process's `inheritances_closed` when it was opened */
    uint32_t parent;
    uint32_t state;
};

#define THREAD_POOLS 7

struct process {
    struct control_process control;
    uint32_t magic;
    uint32_t session;                               /* the last request taken up */
    const volatile struct control_request *request; /* in `control`, or in the launch page */
    bool armed;                                     /* for that request */
    uint32_t abandoned_session;
    uint64_t doubted_heartbeat; /* not 0 while the collector may have been killed */
    bool whole;
    bool has_markers;
    bool uses_counter_base;
    bool has_fsgsbase;
    bool can_lend;
    bool has_no_clock;
    bool has_clock;    /* some twin counts instructions: see clock.c */
    bool keeps_arena;  /* its own seccomp filter forbids what release.c needs */
    bool sees_filters; /* whoever installs them, so the pass's events about them are not needed */
    const char *lock;  /* the holder's thread pointer */
    /* Once there is an arena: 1, on a page that any kind of fork wipes. */
    volatile uint32_t *unforked;
    uint32_t vforks; /* under way */

    struct module *modules;
    struct module *executable; /* NULL if that is not annotated */
    uint32_t modules_admitted;
    uint32_t modules_turned_away;
    uint64_t library_counters_size;

    struct geometry geometry;
    uintptr_t arena_base; /* once set, a page stays mapped here */
    struct arena_mappings mapped;
    uint32_t reuse_cursor;

    /* From FS to the thread's gate words, and with an annotated executable to its `struct thread`. */
    int64_t idle_offset;
    int64_t counting_offset;
    int64_t trace_offset;
    int64_t thread_offset;
    /* Without one, threads come from a pool, and their words are the values of thread-specific keys. */
    struct pooled_thread *thread_pools[THREAD_POOLS];
    unsigned thread_key;

    struct launch_page *launch_page;
    struct sockaddr_un launch_socket;
    uint64_t identity;
    struct arena_header *parents_header; /* of a forked child, until the collector has heard of it */

    uint64_t inheritances_closed;
    struct chain_link chains[MAX_CHAINS];
    struct inheritance inheritances[MAX_INHERITANCES];
    uint64_t handoffs[MAX_HANDOFFS]; /* a new thread's pointer, and in the low 16 bits its loan */
};

static inline struct process *this_process(void)
{
    return (struct process *)this_module.control.process;
}

static inline struct arena *arena_of(const struct process *process)
{
    return (struct arena *)process->control.arena;
}

/* Readable once there has been an arena, though then perhaps no longer shared. */
static inline struct arena_header *arena_header(const struct process *process)
{
    return (struct arena_header *)process->arena_base;
}

struct held_signals {
    bool was_locked;
    bool are_blocked;
    uint64_t before;
};
struct held_signals process_hold_signals(const struct process *process) RUNTIME_PRIVATE(process_hold_signals);
void process_release_signals(struct held_signals held) RUNTIME_PRIVATE(process_release_signals);
struct held_signals process_lock(struct process *process) RUNTIME_PRIVATE(process_lock);
/* Also when there is no request. */
struct held_signals process_lock_blocking_signals(struct process *process)
    RUNTIME_PRIVATE(process_lock_blocking_signals);
void process_unlock(struct process *process, struct held_signals held) RUNTIME_PRIVATE(process_unlock);
/* With the lock held: makes the arena if there is none, and makes room in it for new modules. */
enum control_failure process_prepare(struct process *process) RUNTIME_PRIVATE(process_prepare);
/* Takes up a request, once for all threads. Returns whether the process can count. */
bool process_arm(struct process *process, uint32_t session) RUNTIME_PRIVATE(process_arm);
/* With the lock held, once no thread uses the arena. */
void process_disarm(struct process *process) RUNTIME_PRIVATE(process_disarm);
void process_add_library(struct process *process, struct module *library)
    RUNTIME_PRIVATE(process_add_library);
void process_remove_library(struct process *process, struct module *library)
    RUNTIME_PRIVATE(process_remove_library);
/* Without privileges the collector can see the process's libraries only while it lives. */
void process_before_exit(struct process *process) RUNTIME_PRIVATE(process_before_exit);
/* In a forked child. `thread` may be NULL. */
void process_leave_parent(struct process *process, struct thread *thread)
    RUNTIME_PRIVATE(process_leave_parent);

/* ---- The collector ---- */

/* The session that a module with this gate is to follow, or 0. */
uint32_t collector_session(struct process *process, uint64_t gate) RUNTIME_PRIVATE(collector_session);
bool collector_is_attached(const struct process *process) RUNTIME_PRIVATE(collector_is_attached);
/* With the lock held, like the next three. Whether the request that the arena is for is over for good. */
bool collector_has_ended(const struct process *process) RUNTIME_PRIVATE(collector_has_ended);
void collector_await_allowance(struct process *process) RUNTIME_PRIVATE(collector_await_allowance);
/* For a process that does not see filters. The first has the collector count those that it has now. */
void collector_watch_filters(struct process *process) RUNTIME_PRIVATE(collector_watch_filters);
/* Whether the collector has just looked, and found no more. It makes no system call, and needs no lock. */
bool collector_confirms_filters(struct process *process) RUNTIME_PRIVATE(collector_confirms_filters);
/* Until an attached collector has seen that the process cannot count, and has withdrawn the request. */
void collector_await_dismissal(const struct process *process, uint32_t session)
    RUNTIME_PRIVATE(collector_await_dismissal);
/* Until one that has withdrawn its request is done with the gates. */
void collector_await_departure(const struct process *process) RUNTIME_PRIVATE(collector_await_departure);
void collector_await_request(const struct process *process, uint64_t mark_limit)
    RUNTIME_PRIVATE(collector_await_request);
/* With the lock held. Returns whether it came. */
bool collector_await_acknowledgement(const struct process *process)
    RUNTIME_PRIVATE(collector_await_acknowledgement);
/*
 * Only in a launch. Returns whether the collector has moved its position in a ring on from `read`. `stalled`
 * remembers a wait that came to nothing, so that there is no other until it has.
 */
bool collector_await_reading(const struct process *process, const volatile __u64 *position, uint64_t read,
                             __u64 *stalled) RUNTIME_PRIVATE(collector_await_reading);

/* With the lock held, whenever the collector has looked at the modules. */
void transfers_tag_modules(const struct process *process) RUNTIME_PRIVATE(transfers_tag_modules);

/* ---- Sandboxes ---- */

/* The number after `key` in a short file under /proc, or 0. It takes only the calls that the loader makes. */
uint64_t proc_number(const char *path, const char *key) RUNTIME_PRIVATE(proc_number);
uint64_t sandbox_filter_count(void) RUNTIME_PRIVATE(sandbox_filter_count);
/* Takes EVENT_FILTERS_CALLS or EVENT_FORBIDS_CYCLE_COUNTER. */
void sandbox_enter(struct process *process, enum runtime_event event) RUNTIME_PRIVATE(sandbox_enter);
/* Takes any system call, with its first three arguments. */
void sandbox_before_call(long number, const long *arguments) RUNTIME_PRIVATE(sandbox_before_call);
bool filter_allows_counting(const struct process *process, const struct sock_fprog *filter)
    RUNTIME_PRIVATE(filter_allows_counting);
bool filter_allows_release(const struct sock_fprog *filter) RUNTIME_PRIVATE(filter_allows_release);

/* In an executable; entry.S has the rest. */
extern void *next_syscall RUNTIME_PRIVATE(next_syscall);
extern void *next_prctl RUNTIME_PRIVATE(next_prctl);
void interpose_start(struct process *process) RUNTIME_PRIVATE(interpose_start);

/* ---- The arena ---- */

/* Returns its descriptor, or -1. */
long arena_create(struct process *process) RUNTIME_PRIVATE(arena_create);
/* The first leaves the header's page mapped, and the second puts zeros in its place. */
void arena_unmap(struct process *process) RUNTIME_PRIVATE(arena_unmap);
void arena_drop(struct process *process) RUNTIME_PRIVATE(arena_drop);
bool arena_admit(struct process *process, struct module *module) RUNTIME_PRIVATE(arena_admit);
bool release_is_allowed(const struct process *process) RUNTIME_PRIVATE(release_is_allowed);
void release_note_new_arena(struct process *process) RUNTIME_PRIVATE(release_note_new_arena);

#define LARGEST_BUFFER_BYTES sizeof(struct transfer_table)

/* Returns the first of enough slots for a buffer, or with 0 bytes a slot for a set. 0 if there is no room. */
uint32_t reserve_take_slot(struct process *process, uint64_t buffer_bytes) RUNTIME_PRIVATE(reserve_take_slot);
/* Sees to it that an entry of a table is mapped. `mapped_end` is in struct arena_mappings. */
bool reserve_take_entry(struct process *process, uint64_t *mapped_end, const void *entry)
    RUNTIME_PRIVATE(reserve_take_entry);
/* Whether new threads should take over the sets of those that have ended. */
bool reserve_is_low(const struct process *process) RUNTIME_PRIVATE(reserve_is_low);
/* These two need the lock. */
void reserve_for_unseen_filters(struct process *process) RUNTIME_PRIVATE(reserve_for_unseen_filters);
void reserve_for_tight_filter(struct process *process, uint64_t address_space_bytes)
    RUNTIME_PRIVATE(reserve_for_tight_filter);

bool slots_are_scarce(const struct process *process) RUNTIME_PRIVATE(slots_are_scarce);
uint32_t slots_for(const struct process *process, uint64_t bytes) RUNTIME_PRIVATE(slots_for);
bool slots_table_holds(const struct process *process, const uint64_t *mapped_end, const void *entry)
    RUNTIME_PRIVATE(slots_table_holds);
/* The rest need the lock. This maps a buffer, or with 0 bytes a set, and returns its first slot or 0. */
uint32_t slots_map_next(struct process *process, uint64_t buffer_bytes) RUNTIME_PRIVATE(slots_map_next);
bool slots_grow_table(const struct process *process, uint64_t *mapped_end, const void *last_entry)
    RUNTIME_PRIVATE(slots_grow_table);
/* Gives every set so many bytes for the libraries' counters. */
bool slots_map_libraries(struct process *process, uint64_t bytes) RUNTIME_PRIVATE(slots_map_libraries);
void slots_unmap(const struct process *process) RUNTIME_PRIVATE(slots_unmap);

/* The slot that a GS base selects, or 0. */
uint32_t arena_slot_of(const struct process *process, uintptr_t base) RUNTIME_PRIVATE(arena_slot_of);
uint64_t names_hash(const char *name) RUNTIME_PRIVATE(names_hash);
/* Returns the region's hash, or that of REGION_TOO_MANY_NAMES. */
uint64_t names_add(struct process *process, const char *name) RUNTIME_PRIVATE(names_add);

/* A set's counters follow its statistics. */
#define SET_COUNTERS_OFFSET (2 * PAGE_BYTES)

static inline void *arena_slot(const struct process *process, uint32_t slot)
{
    return (char *)arena_of(process) + arena_slot_offset(process->geometry.stride, slot);
}

static inline struct arena_set_stats *arena_stats(const struct process *process, uint32_t slot)
{
    return arena_slot(process, slot);
}

static inline volatile uint64_t *arena_check_word(const struct process *process, uint32_t slot)
{
    return (uint64_t *)((char *)arena_slot(process, slot) + process->geometry.check_offset);
}

/* Ends the runtime's system calls once the collector has found a filter that the process did not see. */
static inline void arena_heed_new_filter(struct process *process)
{
    if (!process->sees_filters && process->armed && arena_header(process)->allowance.has_new_filter)
        process->control.makes_no_calls = 1;
}

static inline void arena_count_loss(const struct process *process, enum arena_loss loss)
{
    __atomic_fetch_add(&arena_header(process)->losses[loss], 1, __ATOMIC_RELAXED);
}

/* These return 0 if there is no room. */
uint32_t set_sample(struct process *process, uint32_t set, uint32_t number) RUNTIME_PRIVATE(set_sample);
uint32_t set_create_root(struct process *process, uint32_t owner) RUNTIME_PRIVATE(set_create_root);
uint32_t set_enter(struct process *process, uint32_t from, uint64_t region, bool is_inherited)
    RUNTIME_PRIVATE(set_enter);

/* Returns 0 unless that region has been entered from there before. */
uint32_t set_find(const struct process *process, uint32_t from, uint64_t region) RUNTIME_PRIVATE(set_find);

/* ---- Launch ---- */

void launch_find(struct process *process, char **environment) RUNTIME_PRIVATE(launch_find);
void launch_join_gate(struct process *process) RUNTIME_PRIVATE(launch_join_gate);
/* These two return whether the message went. */
bool launch_send_process(struct process *process, long arena_file) RUNTIME_PRIVATE(launch_send_process);
bool launch_send_module(struct process *process, const struct module *module)
    RUNTIME_PRIVATE(launch_send_module);
void launch_ask_for_allowance(struct process *process) RUNTIME_PRIVATE(launch_ask_for_allowance);
void launch_send_failure(struct process *process) RUNTIME_PRIVATE(launch_send_failure);

#pragma GCC visibility pop
