#include "start/module_start.h"

#include "arch/arch.h"
#include "calls/runtime_call.h"
#include "collector/launch_page.h"
#include "collector/wait.h"
#include "layout/note.h"
#include "layout/types.h"
#include "lifecycle/libraries.h"
#include "modules/scan.h"
#include "state/module.h"

#include <sys/auxv.h>

extern char counters_start[] RUNTIME_SYMBOL("__start_" NOTE_COUNTER_SECTION);
extern char counters_end[] RUNTIME_SYMBOL("__stop_" NOTE_COUNTER_SECTION);
/* The padding that should follow the counters: see arena/counter_base.h. */
extern char slack[] RUNTIME_PRIVATE(slack);

/* What pthread_atfork() and dlclose() come to in glibc. Those need start files, which a library may be linked
 * without. */
int register_fork_handlers(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                           void *owner) __asm__("__register_atfork");
void drop_handlers(void *owner) __asm__("__cxa_finalize");

/* The probe must start with its nop. So it lacks the instruction that marks the target of an indirect call,
 * and cannot be called through a pointer. */
static void pass_probe(uint64_t region, uint64_t set, uint64_t depth)
{
    probe_enter(region, set, depth);
}

static void start_process(struct runtime_process *process, char **environment)
{
    process->has_counter_base = arch_has_counter_base();
    /* A linker script may have put something else between the counters and their padding. */
    process->base_may_hold_number =
        !this_module.is_executable || (uintptr_t)slack - (uintptr_t)counters_end < sizeof(uint64_t);
    process->request = &process->control.request;
    /* Whoever starts a set-user-ID program does not get to say what it opens. */
    if (!getauxval(AT_SECURE))
        launch_find(process, environment);
    process->control.version = LAYOUT_VERSION;
}

/* The process may be armed before the constructors of the modules that were loaded with this one have run. So
 * it learns of those from their anchors. */
static void scan_loaded_modules(struct runtime_process *process)
{
    struct module_totals totals = {0};

    scan_modules(&totals);
    process->has_markers |= totals.has_markers;
    process->uses_counter_base |= totals.uses_counter_base;
    process->library_counters_size = totals.library_counters_size;
}

/* Other threads did not come along, so neither did whichever held the lock. */
static void after_fork_in_child(void)
{
    if (!this_process())
        return;
    this_process()->lock = NULL;
    this_process()->threads_holding_signals = 0;
    this_process()->vforks = 0;
    runtime_call_route();
}

void module_start(struct runtime_process *process, char **environment, uint64_t (*read_exec_mark)(void))
{
    bool is_first = !process->modules;

    this_module.counters = counters_start;
    this_module.counters_size = counters_end - counters_start;
    this_module.anchor = &this_anchor;
    this_module.gate = &this_gate;
    this_module.probe_enter = pass_probe;
    if (!process->control.version)
        start_process(process, environment);
    process->has_markers |= note_flag_is_raised(this_anchor.module.has_markers);
    process->uses_counter_base |= note_flag_is_raised(this_anchor.module.uses_counter_base);
    if (register_fork_handlers(NULL, NULL, after_fork_in_child, &this_module) != 0)
        return;
    /* Nothing else can reach the process yet, so an executable needs no lock. */
    if (this_module.is_executable)
        process->modules = process->executable = &this_module;
    this_module.thread_word_offset = process->control.thread_word_offset;
    this_module.control.idle_offset = process->idle_offset;
    /* The release publishes the fields above, and the process, to this_process() in other threads. That is a
     * plain load, which relies on x86 to keep loads in order. */
    __atomic_store_n(&this_module.control.process, (uintptr_t)process, __ATOMIC_RELEASE);

    if (is_first && !process->launch_page && !getauxval(AT_SECURE))
        collector_await_request(process, read_exec_mark());
    if (!this_module.is_executable || process->request->session)
        scan_loaded_modules(process);
    if (!this_module.is_executable)
        library_add(process, &this_module);
    if (process->launch_page)
        launch_join_gate(process);
    if (process->request->session)
        runtime_call_route();
}

void module_stop(void)
{
    if (this_module.is_executable)
        return;
    if (this_process())
        library_remove(this_process(), &this_module);
    drop_handlers(&this_module);
}
