/* What all threads share: the modules, the request that they follow, and the arena. */
#pragma once

#include "common.h"
#include "layout/arena.h"
#include "layout/control.h"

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
    bool uses_gs;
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
    uint64_t library_capacity;
    uint64_t library_used;
    uintptr_t origin; /* the address that GS moves to the start of a set's counters */
    bool has_stray_area;
};

/* A chain of regions that a thread lends to those that it starts. Its number fits in their GS base. */
#define MAX_LOANS 1024
struct loan {
    uint64_t region;
    uint32_t parent;
    uint32_t state;
};

/* The loan for the OpenMP team that last ran a function. */
#define MAX_TEAMS 256
struct team {
    uintptr_t function;
    uint32_t loan;
};

struct process {
    struct control_process control;
    uint32_t magic;
    uint32_t session;                               /* the last request taken up */
    const volatile struct control_request *request; /* in `control`, or in the launch page */
    bool armed;                                     /* for that request */
    uint32_t abandoned_session;
    uint64_t doubted_presence; /* not 0 while the collector may have been killed */
    bool whole;
    bool has_markers;
    bool uses_gs;
    bool has_fsgsbase;
    bool can_lend;
    bool has_no_clock;
    bool sees_filters; /* whoever installs them, so the pass's events about them are not needed */
    const char *lock;  /* the holder's thread pointer */
    /* Once there is an arena: 1, on a page that any kind of fork wipes. */
    volatile uint32_t *unforked;

    struct module *modules;
    struct module *executable; /* NULL if that is not annotated */
    uint32_t modules_admitted;
    uint32_t modules_turned_away;
    uint64_t library_counters_size;

    struct geometry geometry;
    uint32_t slots_exposed;
    uint32_t reuse_cursor;

    /* From FS to the thread's gate words, and with an annotated executable to its `struct thread`. */
    int64_t idle_offset;
    int64_t counting_offset;
    int64_t trace_offset;
    int64_t thread_offset;
    /* Without one, threads come from a pool, and their words are the values of thread-specific keys. */
    struct pooled_thread *thread_pool;
    unsigned thread_key;

    struct launch_page *launch_page;
    struct sockaddr_un launch_socket;
    uint64_t identity;
    struct arena_header *parents_header; /* of a forked child, until the collector has heard of it */

    struct team teams[MAX_TEAMS];
    struct loan loans[MAX_LOANS];
};

static inline struct process *this_process(void)
{
    return (struct process *)this_module.control.process;
}

static inline struct arena *arena_of(const struct process *process)
{
    return (struct arena *)process->control.arena;
}

struct held_signals {
    bool are_blocked;
    uint64_t before;
};
struct held_signals process_hold_signals(const struct process *process) RUNTIME_PRIVATE(process_hold_signals);
void process_release_signals(struct held_signals held) RUNTIME_PRIVATE(process_release_signals);
struct held_signals process_lock(struct process *process) RUNTIME_PRIVATE(process_lock);
void process_unlock(struct process *process, struct held_signals held) RUNTIME_PRIVATE(process_unlock);
/* With the lock held: makes the arena if there is none, and makes room in it for new modules. */
enum control_failure process_prepare(struct process *process) RUNTIME_PRIVATE(process_prepare);
bool process_map_thread_pool(struct process *process) RUNTIME_PRIVATE(process_map_thread_pool);
/* Takes up a request, once for all threads. Returns whether the process can count. */
bool process_arm(struct process *process, uint32_t session) RUNTIME_PRIVATE(process_arm);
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
/* Takes EVENT_FILTERS_CALLS or EVENT_FORBIDS_CLOCK. */
void sandbox_enter(struct process *process, enum runtime_event event) RUNTIME_PRIVATE(sandbox_enter);
/* Takes any system call, with its first three arguments. */
void sandbox_before_call(long number, const long *arguments) RUNTIME_PRIVATE(sandbox_before_call);
bool filter_allows_runtime(const struct process *process, const struct sock_fprog *filter)
    RUNTIME_PRIVATE(filter_allows_runtime);

/* In an executable; entry.S has the rest. */
extern void *next_syscall RUNTIME_PRIVATE(next_syscall);
extern void *next_prctl RUNTIME_PRIVATE(next_prctl);
void interpose_start(struct process *process) RUNTIME_PRIVATE(interpose_start);

/* ---- The arena ---- */

/* Returns its descriptor, or -1. */
long arena_create(struct process *process) RUNTIME_PRIVATE(arena_create);
/* Unmaps all but the first `kept` bytes. */
void arena_forget(struct process *process, uint64_t kept) RUNTIME_PRIVATE(arena_forget);
bool arena_admit(struct process *process, struct module *module) RUNTIME_PRIVATE(arena_admit);
/* Returns the first of enough slots for so many bytes, or 0. */
uint32_t arena_take_slots(struct process *process, uint64_t size) RUNTIME_PRIVATE(arena_take_slots);
/* With the lock held: takes now the system calls that this many more slots would need. */
void arena_expose_more(struct process *process, uint32_t count) RUNTIME_PRIVATE(arena_expose_more);
/* The slot that a GS base selects, or 0. */
uint32_t arena_slot_of(const struct process *process, uintptr_t base) RUNTIME_PRIVATE(arena_slot_of);
uint64_t names_hash(const char *name) RUNTIME_PRIVATE(names_hash);
/* Returns the region's hash, or that of REGION_TOO_MANY_NAMES. */
uint64_t names_add(const struct process *process, const char *name) RUNTIME_PRIVATE(names_add);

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

static inline void arena_count_loss(const struct process *process, enum arena_loss loss)
{
    __atomic_fetch_add(&arena_of(process)->header.losses[loss], 1, __ATOMIC_RELAXED);
}

/* These return 0 if there is no room. */
uint32_t set_sample(struct process *process, uint32_t set, uint32_t number) RUNTIME_PRIVATE(set_sample);
uint32_t set_create_root(struct process *process, uint32_t owner) RUNTIME_PRIVATE(set_create_root);
uint32_t set_enter(struct process *process, uint32_t from, uint64_t region) RUNTIME_PRIVATE(set_enter);

/* Returns 0 unless that region has been entered from there before. */
uint32_t set_find(const struct process *process, uint32_t from, uint64_t region) RUNTIME_PRIVATE(set_find);

/* ---- Launch ---- */

void launch_find(struct process *process, char **environment) RUNTIME_PRIVATE(launch_find);
void launch_join_gate(struct process *process) RUNTIME_PRIVATE(launch_join_gate);
/* These two return whether the message went. */
bool launch_send_process(struct process *process, long arena_file) RUNTIME_PRIVATE(launch_send_process);
bool launch_send_module(struct process *process, const struct module *module)
    RUNTIME_PRIVATE(launch_send_module);
void launch_send_failure(struct process *process) RUNTIME_PRIVATE(launch_send_failure);

#pragma GCC visibility pop
