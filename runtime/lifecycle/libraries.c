#include "lifecycle/libraries.h"

#include "collector/status.h"
#include "collector/wait.h"
#include "layout/arena.h"
#include "lifecycle/arming.h"
#include "state/arena_access.h"
#include "state/lock.h"
#include "system/proc.h"
#include "tracing/tracing.h"

/* Even if no thread has seen the request yet, the collector must hear of a library that comes or goes. */
static void arm_if_attached(struct runtime_process *process)
{
    if (collector_is_attached(process))
        process_arm(process, process->request->session);
}

/* The loader has just opened and read a file, so any filter allows this look at /proc. */
static void look_for_new_filter(struct runtime_process *process)
{
    arena_heed_new_filter(process);
    if (process->sees_filters || process->control.makes_no_calls || !process->armed)
        return;
    const struct arena_allowance *allowance = &arena_header(process)->allowance;

    if (allowance->filter_watch == FILTERS_COUNTED && proc_filter_count() > allowance->filters)
        process->control.makes_no_calls = 1;
}

void library_add(struct runtime_process *process, struct runtime_module *library)
{
    look_for_new_filter(process);
    struct held_signals held = process_lock(process);

    library->next = process->modules;
    process->modules = library;
    if (collector_is_recording(process)) {
        process_admit_modules(process);
        if (!process_await_collector(process) && collector_is_attached(process))
            arena_count_loss(process, ARENA_LOST_WAITS);
        tracing_note_load(process);
    }
    process_unlock(process, held);
    arm_if_attached(process);
}

void library_remove(struct runtime_process *process, struct runtime_module *library)
{
    arena_heed_new_filter(process);
    arm_if_attached(process);
    struct held_signals held = process_lock(process);
    struct runtime_module **link = &process->modules;

    if (library->admitted && arena_of(process)) {
        arena_of(process)->modules[library->index].unloaded = 1;
        arena_announce_change(arena_of(process));
        process_await_collector(process);
    } else if (library->admitted && !process->launch_page) {
        collector_await_departure(process);
    }
    while (*link != library)
        link = &(*link)->next;
    *link = library->next;
    process_unlock(process, held);
}

void libraries_before_exit(struct runtime_process *process)
{
    arena_heed_new_filter(process);
    if (!process->launch_page || !process->request->transfers || !collector_is_recording(process) ||
        !*process->unforked || process_is_locked_by_caller(process))
        return;
    struct held_signals held = process_lock(process);

    arena_announce_change(arena_of(process));
    process_await_collector(process);
    process_unlock(process, held);
}
