/* Arming the process, which the first thread to see a request does for all. */
#include "runtime.h"

#include <immintrin.h>
#include <signal.h>

/* How long a thread waits for a collector that is stopped, or has just been killed. */
#define ACKNOWLEDGE_TIMEOUT_NS 200000000
/* What a nap takes with the kernel's default timer slack. */
#define NAP_WITH_SLACK_NS (SYSTEM_NAP_NS + 60000)

uint64_t process_lock(struct process *process)
{
    uint64_t all = ~0UL;
    uint64_t signals = 0;

    SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &all, &signals, sizeof signals);
    while (__atomic_exchange_n(&process->lock, 1, __ATOMIC_ACQUIRE))
        system_nap();
    return signals;
}

void process_unlock(struct process *process, uint64_t signals)
{
    __atomic_store_n(&process->lock, 0, __ATOMIC_RELEASE);
    SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &signals, NULL, sizeof signals);
}

static const struct module *find_attached_module(const struct process *process)
{
    const struct module *module = process->modules;

    while (module && !module->gate->semaphore)
        module = module->next;
    return module;
}

static void wait_for_collector(const struct process *process)
{
    volatile struct arena_header *header = &arena_of(process)->header;
    const struct module *attached = find_attached_module(process);

    if (!attached || header->acknowledged_modules >= header->module_count)
        return;
    attached->probe_enter(PROBE_NOTIFY, 0, 0);
    for (long waited = 0; waited < ACKNOWLEDGE_TIMEOUT_NS; waited += NAP_WITH_SLACK_NS) {
        if (header->acknowledged_modules >= header->module_count || !attached->gate->semaphore)
            return;
        system_nap();
    }
}

static void admit_modules(struct process *process)
{
    for (struct module *module = process->modules; module; module = module->next) {
        if (module->admitted || module->turned_away)
            continue;
        if (!arena_admit(process, module)) {
            module->turned_away = true;
            process->modules_turned_away++;
        } else if (process->launch_page) {
            launch_send_module(process, module);
        }
    }
    arena_of(process)->header.losses[ARENA_LOST_MODULES] = process->modules_turned_away;
    if (!process->launch_page)
        wait_for_collector(process);
}

static enum control_failure prepare(struct process *process)
{
    if (!process->control.thread_word_offset)
        return CONTROL_NO_THREAD_WORD;
    if (!process->has_fsgsbase)
        return CONTROL_NO_FSGSBASE;
    if (process->uses_gs)
        return CONTROL_USES_GS;
    if (arena_of(process))
        return CONTROL_OK;
    if (!process->executable && !process->thread_pool) {
        process->thread_pool = system_map_private(0, ARENA_MAX_THREADS * sizeof(struct thread));
        if (!process->thread_pool)
            return CONTROL_NO_MEMORY;
    }
    long file = arena_create(process);

    if (file < 0)
        return CONTROL_NO_MEMORY;
    if (process->launch_page)
        launch_send_process(process, file);
    SYSTEM_CALL(close, file);
    return CONTROL_OK;
}

static void take_up_request(struct process *process, uint32_t session)
{
    process->control.failure = prepare(process);
    process->armed = process->control.failure == CONTROL_OK;
    if (!process->armed) {
        if (process->launch_page)
            launch_send_failure(process);
        return;
    }
    struct arena_header *header = &arena_of(process)->header;

    process->whole = process->control.request.all_code || !process->has_markers;
    header->whole = process->whole;
    for (int loss = 0; loss < ARENA_LOSS_COUNT; loss++)
        header->losses[loss] = 0;
    __atomic_store_n(&header->session, session, __ATOMIC_RELEASE);
    admit_modules(process);
}

bool process_arm(struct process *process, uint32_t session)
{
    if (__atomic_load_n(&process->session, __ATOMIC_ACQUIRE) != session) {
        uint64_t signals = process_lock(process);

        /* The request may be a newer one by now. */
        if (process->session != session && process->control.request.session == session) {
            take_up_request(process, session);
            __atomic_store_n(&process->session, session, __ATOMIC_RELEASE);
        }
        process_unlock(process, signals);
    }
    return process->session == session && process->armed;
}

void process_add_library(struct process *process, struct module *library)
{
    uint64_t signals = process_lock(process);

    library->next = process->modules;
    process->modules = library;
    if (process->armed)
        admit_modules(process);
    bool requested = process->control.request.session && find_attached_module(process);

    process_unlock(process, signals);
    /* No thread may have seen the request yet, and the collector must hear of the library before it runs. */
    if (requested)
        process_arm(process, process->control.request.session);
}

/* Every module registers both handlers, and the first to run in the child does the work. */
void process_before_fork(void)
{
    if (this_process())
        this_process()->forking = true;
}

/* The arena is shared memory, so a child must let go of its parent's before it runs another twin. */
static void leave_parents_arena(struct process *process)
{
    uint64_t signals = process_lock(process);
    struct thread *thread = home_thread(false);

    if (!process->launch_page && process->control.request.session && find_attached_module(process))
        arena_count_loss(process, ARENA_LOST_CHILDREN);
    if (arena_owns_segment(process))
        _writegsbase_u64(0);
    if (thread) {
        thread->record = NULL;
        thread->control.set = 0;
        thread_follow(thread, 0);
    }
    arena_forget(process);
    process->armed = false;
    process_unlock(process, signals);
}

void process_after_fork_in_child(void)
{
    struct process *process = this_process();

    if (!process || !process->forking)
        return;
    process->forking = false;
    process->lock = 0;
    if (arena_of(process))
        leave_parents_arena(process);
    process->session = 0;
    if (!process->launch_page)
        process->control.request.session = 0;
    regions_route();
}
