/* A module's arrival in the process, and its departure. */
#include "thread.h"

#include <asm/hwcap2.h>
#include <sys/auxv.h>

extern char counters_start[] __asm__("__start_dbmbpf_counters") __attribute__((visibility("hidden")));
extern char counters_end[] __asm__("__stop_dbmbpf_counters") __attribute__((visibility("hidden")));

extern char slack[] __asm__("__dbmbpf_slack") __attribute__((visibility("hidden")));

/* What pthread_atfork and dlclose come to, without the start files that a library may be linked without. */
int register_fork_handlers(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                           void *owner) __asm__("__register_atfork");
void drop_handlers(void *owner) __asm__("__cxa_finalize");

struct module this_module;

/* The probe itself must start with its nop, so it has no endbr64 and cannot be called through a pointer. */
static void pass_probe(uint64_t region, uint64_t set, uint64_t depth)
{
    probe_enter(region, set, depth);
}

static void start_process(struct process *process, char **environment)
{
    process->has_fsgsbase = getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
    process->can_lend =
        !this_module.is_executable || (uintptr_t)slack - (uintptr_t)counters_end < sizeof(uint64_t);
    process->request = &process->control.request;
    /* Whoever starts a set-user-ID program does not get to say what it opens. */
    if (!getauxval(AT_SECURE))
        launch_find(process, environment);
    process->control.version = LAYOUT_VERSION;
}

/* The process may be armed before the constructors of the modules that were loaded with this one have run. */
static void look_around(struct process *process)
{
    struct survey survey = {0};

    survey_modules(&survey);
    process->has_markers |= survey.has_markers;
    process->uses_counter_base |= survey.uses_counter_base;
    process->library_counters_size = survey.library_counters_size;
}

/* Other threads did not come along, so neither did whichever held the lock. */
static void after_fork_in_child(void)
{
    if (!this_process())
        return;
    this_process()->lock = NULL;
    this_process()->vforks = 0;
    events_route();
}

void module_start(struct process *process, char **environment, uint64_t (*mark_limit)(void))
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
    __atomic_store_n(&this_module.control.process, (uintptr_t)process, __ATOMIC_RELEASE);

    if (is_first && !process->launch_page && !getauxval(AT_SECURE))
        collector_await_request(process, mark_limit());
    if (!this_module.is_executable || process->request->session)
        look_around(process);
    if (!this_module.is_executable)
        process_add_library(process, &this_module);
    if (process->launch_page)
        launch_join_gate(process);
    if (process->request->session)
        events_route();
}

void module_stop(void)
{
    if (this_module.is_executable)
        return;
    if (this_process())
        process_remove_library(this_process(), &this_module);
    drop_handlers(&this_module);
}
