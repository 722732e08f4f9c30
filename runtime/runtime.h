/*
 * The runtime's private state. Every module has its own copy of the code, and all of them work on one
 * `struct process` and one `struct thread` per thread, so a change here needs a new LAYOUT_VERSION.
 *
 * Constructors and destructors may call libc. Nothing else may: it runs in signal handlers, and between
 * instructions that expect every register to survive.
 */
#pragma once

#include "layout/arena.h"
#include "layout/control.h"
#include "layout/note.h"
#include "layout/symbols.h"
#include "system.h"

#include <sys/un.h>

#pragma GCC visibility push(hidden)
/* With the twins, where ticks are known to be dbmbpf's own. */
#pragma clang section text = ".dbmbpf.text"
_Static_assert(__builtin_strcmp(NOTE_TWIN_SECTION, ".dbmbpf.text") == 0, "the pragma cannot take a macro");

/* A static link sees hidden symbols too, and the program may use any of these plain names. */
#define RUNTIME_PRIVATE(name) __asm__("__dbmbpf_" #name)

/* ---- Modules ---- */

struct module {
    struct control_module control;
    struct module *next;
    char *counters;
    uint64_t counters_size;
    const char *path;
    const volatile struct control_gate *gate;
    void (*probe_enter)(uint64_t region, uint64_t set, uint64_t depth);
    bool is_executable;
    bool admitted; /* it has counters in every set, so its twins may run */
    bool turned_away;
    uint32_t index; /* in the arena's table */
    uint64_t counters_offset;
};

/* The module that this copy of the runtime is in. */
extern struct module this_module __asm__(SYMBOL_NAME(SYMBOL_MODULE));
extern volatile struct control_gate this_gate __asm__(SYMBOL_NAME(SYMBOL_GATE));
extern const char this_has_markers __asm__(SYMBOL_NAME(SYMBOL_HAS_MARKERS));
extern const char this_uses_gs __asm__(SYMBOL_NAME(SYMBOL_USES_GS));
void probe_enter(uint64_t region, uint64_t set, uint64_t depth) RUNTIME_PRIVATE(probe_enter);
void probe_exit(uint64_t region, uint64_t set, uint64_t depth) RUNTIME_PRIVATE(probe_exit);

/* What the notes of all loaded modules say, whether or not their constructors have run. */
struct survey {
    struct process *process;
    uint64_t library_counters_size;
    bool has_markers;
    bool uses_gs;
    const char *own_path;
};
void survey_modules(struct survey *survey) RUNTIME_PRIVATE(survey_modules);

void module_start(struct process *process, char **environment) RUNTIME_PRIVATE(module_start);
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

struct process {
    struct control_process control;
    uint32_t session; /* the last request taken up */
    bool armed;       /* for that request */
    bool whole;
    bool has_markers;
    bool uses_gs;
    bool has_fsgsbase;
    bool forking;
    uint32_t lock;

    struct module *modules;
    struct module *executable; /* NULL if that is not annotated */
    uint32_t modules_admitted;
    uint32_t modules_turned_away;
    uint64_t library_counters_size;

    struct geometry geometry;
    uint32_t slots_exposed;
    uint32_t reuse_cursor;

    /* With an annotated executable: from FS to its thread-local variables. */
    int64_t thread_offset;
    int64_t thread_gates_offset;
    /* Without: threads come from a pool, and the thread word is the value of a thread-specific key. */
    struct thread *thread_pool;
    unsigned thread_key;

    struct launch_page *launch_page;
    struct sockaddr_un launch_socket;
    uint64_t identity;
};

static inline struct process *this_process(void)
{
    return (struct process *)this_module.control.process;
}

static inline struct arena *arena_of(const struct process *process)
{
    return (struct arena *)process->control.arena;
}

/* Blocks signals as well, and returns the mask to restore. */
uint64_t process_lock(struct process *process) RUNTIME_PRIVATE(process_lock);
void process_unlock(struct process *process, uint64_t signals) RUNTIME_PRIVATE(process_unlock);
/* Takes up a request, once for all threads. Returns whether the process can count. */
bool process_arm(struct process *process, uint32_t session) RUNTIME_PRIVATE(process_arm);
void process_add_library(struct process *process, struct module *library)
    RUNTIME_PRIVATE(process_add_library);
void process_before_fork(void) RUNTIME_PRIVATE(process_before_fork);
void process_after_fork_in_child(void) RUNTIME_PRIVATE(process_after_fork_in_child);

/* ---- The arena ---- */

/* Returns its descriptor, or -1. */
long arena_create(struct process *process) RUNTIME_PRIVATE(arena_create);
void arena_forget(struct process *process) RUNTIME_PRIVATE(arena_forget);
bool arena_admit(struct process *process, struct module *module) RUNTIME_PRIVATE(arena_admit);
/* Returns 0 if there is none. */
uint32_t arena_take_slot(struct process *process) RUNTIME_PRIVATE(arena_take_slot);
/* Whether this thread's GS base is the runtime's to change. */
bool arena_owns_segment(const struct process *process) RUNTIME_PRIVATE(arena_owns_segment);

/* A set's counters follow its statistics. */
#define SET_COUNTERS_OFFSET (2 * PAGE_BYTES)

static inline void *arena_slot(const struct process *process, uint32_t slot)
{
    return (char *)arena_of(process) + arena_slot_offset(process->geometry.stride, slot);
}

static inline void arena_count_loss(const struct process *process, enum arena_loss loss)
{
    __atomic_fetch_add(&arena_of(process)->header.losses[loss], 1, __ATOMIC_RELAXED);
}

/* Both return 0 if there is no room. */
uint32_t set_create_root(struct process *process, uint32_t owner) RUNTIME_PRIVATE(set_create_root);
uint32_t set_enter(struct process *process, uint32_t from, uint64_t region) RUNTIME_PRIVATE(set_enter);

/* ---- Launch ---- */

void launch_find(struct process *process, char **environment) RUNTIME_PRIVATE(launch_find);
void launch_join_gate(struct process *process) RUNTIME_PRIVATE(launch_join_gate);
void launch_send_process(struct process *process, long arena_file) RUNTIME_PRIVATE(launch_send_process);
void launch_send_module(struct process *process, const struct module *module)
    RUNTIME_PRIVATE(launch_send_module);
void launch_send_failure(struct process *process) RUNTIME_PRIVATE(launch_send_failure);

/* ---- Threads ---- */

struct open_region {
    uint64_t region;
    uintptr_t frame;
    uintptr_t site;   /* of its BEGIN */
    uint64_t started; /* 0 if this recording did not see the BEGIN */
    uint32_t set;
    bool probed;
};

/* Open regions are tracked while dormant too, for an attach that comes later; deeper ones only when armed. */
#define THREAD_OWN_DEPTH 16

struct thread {
    struct control_thread control;
    uint32_t session; /* the request that it follows, or 0 */
    uintptr_t busy;   /* the frame of the marker that is at work on this struct, or 0 */
    uint32_t depth;
    bool counting;
    struct arena_thread *record;
    uint32_t until_probe;
    uint32_t probe_period;
    uint64_t last_probe;
    struct open_region open[THREAD_OWN_DEPTH];
};

static inline char *thread_pointer(void)
{
    return __builtin_thread_pointer();
}

static inline uintptr_t *thread_word(const struct process *process)
{
    return (uintptr_t *)(thread_pointer() + process->control.thread_word_offset);
}

#ifdef RUNTIME_IN_EXECUTABLE
extern __thread struct thread executable_thread RUNTIME_PRIVATE(executable_thread)
    __attribute__((tls_model("local-exec")));

static inline struct thread *home_thread(bool collector_present)
{
    (void)collector_present;
    return &executable_thread;
}
#else
/* NULL if the executable is not annotated and the thread has never been armed. */
struct thread *home_thread(bool collector_present) RUNTIME_PRIVATE(home_thread);
#endif

struct arena_thread *thread_claim_record(struct process *process) RUNTIME_PRIVATE(thread_claim_record);
/* Starts or stops following a request. Returns whether the thread is now armed, in its root set. */
bool thread_follow(struct thread *thread, uint32_t session) RUNTIME_PRIVATE(thread_follow);
void thread_switch_set(struct thread *thread, uint32_t set, uint64_t now) RUNTIME_PRIVATE(thread_switch_set);

/* ---- What entry.S calls. Each returns whether to go on in the twin. ---- */

bool regions_route(void) RUNTIME_PRIVATE(regions_route);
bool regions_begin(uint64_t region, uintptr_t frame, uintptr_t site) RUNTIME_PRIVATE(regions_begin);
bool regions_end(uint64_t region, uintptr_t frame) RUNTIME_PRIVATE(regions_end);
bool regions_unwind(uint64_t unused, uintptr_t frame) RUNTIME_PRIVATE(regions_unwind);

#pragma GCC visibility pop
