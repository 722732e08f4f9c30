/* A module's arrival in the process, and its departure. */
#include "runtime.h"

#include <asm/hwcap2.h>
#include <pthread.h>
#include <sys/auxv.h>

extern char counters_start[] __asm__("__start_dbmbpf_counters") __attribute__((visibility("hidden")));
extern char counters_end[] __asm__("__stop_dbmbpf_counters") __attribute__((visibility("hidden")));

struct module this_module;

static void start_process(struct process *process, char **environment)
{
    process->has_fsgsbase = getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
    /* Whoever starts a set-user-ID program does not get to say what it opens. */
    if (!getauxval(AT_SECURE))
        launch_find(process, environment);
    process->control.version = LAYOUT_VERSION;
}

/* A launch arms the process at once, before the constructors of the modules that were loaded with this one.
 */
static void look_around(struct process *process)
{
    struct survey survey = {0};

    survey_modules(&survey);
    this_module.path = survey.own_path;
    process->has_markers |= survey.has_markers;
    process->uses_gs |= survey.uses_gs;
    process->library_counters_size = survey.library_counters_size;
}

void module_start(struct process *process, char **environment)
{
    this_module.counters = counters_start;
    this_module.counters_size = counters_end - counters_start;
    this_module.gate = &this_gate;
    this_module.probe_enter = probe_enter;
    if (!process->control.version)
        start_process(process, environment);
    process->has_markers |= this_has_markers;
    process->uses_gs |= this_uses_gs;
    if (process->launch_page || !this_module.is_executable)
        look_around(process);
    if (pthread_atfork(process_before_fork, NULL, process_after_fork_in_child) != 0)
        return;

    /* Nothing else can reach the process yet, so an executable needs no lock, and no system call. */
    if (this_module.is_executable)
        process->modules = process->executable = &this_module;
    __atomic_store_n(&this_module.control.process, (uintptr_t)process, __ATOMIC_RELEASE);
    if (!this_module.is_executable)
        process_add_library(process, &this_module);

    if (process->launch_page) {
        launch_join_gate(process);
        regions_route();
    }
}

void module_stop(void)
{
    struct process *process = this_process();
    uint64_t signals = process_lock(process);
    struct module **link = &process->modules;

    while (*link != &this_module)
        link = &(*link)->next;
    *link = this_module.next;
    if (this_module.admitted && arena_of(process))
        arena_of(process)->modules[this_module.index].unloaded = 1;
    process_unlock(process, signals);
}
