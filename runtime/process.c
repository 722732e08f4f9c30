/* Arming the process, which the first thread to see a request does for all. */
#include "layout/transfers.h"
#include "thread.h"

#include <immintrin.h>
#include <signal.h>

/* A process that is not being recorded makes no calls. */
struct held_signals process_hold_signals(const struct process *process)
{
    const uint64_t all = ~0UL;
    struct held_signals held = {process->request->session && !process->control.makes_no_calls, 0};

    if (held.are_blocked)
        SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &all, &held.before, sizeof all);
    return held;
}

void process_release_signals(struct held_signals held)
{
    if (held.are_blocked)
        SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &held.before, NULL, sizeof held.before);
}

/* A handler that left by longjmp would keep the lock. */
struct held_signals process_lock(struct process *process)
{
    struct held_signals held = process_hold_signals(process);

    for (const char *none = NULL; !__atomic_compare_exchange_n(&process->lock, &none, thread_pointer(), false,
                                                               __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
         none = NULL)
        system_pause(held.are_blocked);
    return held;
}

void process_unlock(struct process *process, struct held_signals held)
{
    __atomic_store_n(&process->lock, NULL, __ATOMIC_RELEASE);
    process_release_signals(held);
}

static void admit_modules(struct process *process)
{
    /* A launch hears of a module through its socket. */
    bool is_closed = process->launch_page && process->control.makes_no_calls;

    for (struct module *module = process->modules; module; module = module->next) {
        if (module->admitted || module->turned_away)
            continue;
        module->turned_away = is_closed || !arena_admit(process, module);
        if (module->turned_away || (process->launch_page && !launch_send_module(process, module)))
            process->modules_turned_away++;
    }
    arena_of(process)->header.losses[ARENA_LOST_MODULES] = process->modules_turned_away;
}

bool process_map_thread_pool(struct process *process)
{
    if (!process->thread_offset && !process->thread_pool)
        process->thread_pool = system_map_private(0, POOL_SIZE * sizeof(struct pooled_thread));
    return process->thread_offset || process->thread_pool;
}

static bool map_private_state(struct process *process)
{
    if (!process_map_thread_pool(process))
        return false;
    if (process->unforked)
        return true;
    uint32_t *page = system_map_private(0, PAGE_BYTES);

    if (!page || SYSTEM_CALL(madvise, page, PAGE_BYTES, MADV_WIPEONFORK) != 0)
        return false;
    *page = 1;
    __atomic_store_n(&process->unforked, page, __ATOMIC_RELEASE);
    return true;
}

enum control_failure process_prepare(struct process *process)
{
    if (!process->control.thread_word_offset)
        return CONTROL_NO_THREAD_WORD;
    if (!process->has_fsgsbase)
        return CONTROL_NO_FSGSBASE;
    if (process->uses_gs)
        return CONTROL_USES_GS;
    if (!arena_of(process)) {
        if (process->control.makes_no_calls)
            return CONTROL_SANDBOXED;
        long file = map_private_state(process) ? arena_create(process) : -1;

        if (file < 0)
            return CONTROL_NO_MEMORY;
        bool is_unheard = process->launch_page && !launch_send_process(process, file);

        SYSTEM_CALL(close, file);
        if (is_unheard) {
            arena_forget(process, 0);
            return CONTROL_NO_MEMORY;
        }
    }
    admit_modules(process);
    return CONTROL_OK;
}

static bool await_answer(const struct process *process)
{
    bool came = collector_await_acknowledgement(process);

    transfers_tag_modules(process);
    return came;
}

static void take_up_request(struct process *process, uint32_t session)
{
    process->control.failure = process_prepare(process);
    process->armed = process->control.failure == CONTROL_OK;
    if (!process->armed && process->launch_page && !process->control.makes_no_calls)
        launch_send_failure(process);
    if (process->parents_header)
        SYSTEM_CALL(munmap, process->parents_header, PAGE_BYTES);
    process->parents_header = NULL;
    if (!process->armed)
        return;
    struct arena_header *header = &arena_of(process)->header;

    process->whole = process->request->all_code || !process->has_markers;
    header->whole = process->whole;
    for (int loss = 0; loss < ARENA_LOSS_COUNT; loss++)
        header->losses[loss] = loss == ARENA_LOST_MODULES ? process->modules_turned_away : 0;
    __atomic_store_n(&header->session, session, __ATOMIC_RELEASE);
    await_answer(process);
}

bool process_arm(struct process *process, uint32_t session)
{
    if (__atomic_load_n(&process->session, __ATOMIC_ACQUIRE) != session) {
        struct held_signals held = process_lock(process);

        /* The request may be a newer one by now. */
        if (process->session != session && process->request->session == session) {
            take_up_request(process, session);
            __atomic_store_n(&process->session, session, __ATOMIC_RELEASE);
        }
        process_unlock(process, held);
    }
    return process->session == session && process->armed;
}

/* Even if no thread has seen the request yet, the collector must hear of a library that comes or goes. */
static void arm_if_attached(struct process *process)
{
    if (collector_is_attached(process))
        process_arm(process, process->request->session);
}

static bool is_recorded(const struct process *process)
{
    return process->armed && (process->launch_page ? process->launch_page->gate.semaphore != 0
                                                   : collector_is_attached(process));
}

void process_add_library(struct process *process, struct module *library)
{
    struct held_signals held = process_lock(process);

    library->next = process->modules;
    process->modules = library;
    if (is_recorded(process)) {
        admit_modules(process);
        if (!await_answer(process) && collector_is_attached(process))
            arena_count_loss(process, ARENA_LOST_WAITS);
        tracing_note_load(process);
    }
    process_unlock(process, held);
    arm_if_attached(process);
}

void process_remove_library(struct process *process, struct module *library)
{
    arm_if_attached(process);
    struct held_signals held = process_lock(process);
    struct module **link = &process->modules;

    if (library->admitted && arena_of(process)) {
        arena_of(process)->modules[library->index].unloaded = 1;
        __atomic_fetch_add(&arena_of(process)->header.changes, 1, __ATOMIC_RELEASE);
        await_answer(process);
    }
    while (*link != library)
        link = &(*link)->next;
    *link = library->next;
    process_unlock(process, held);
}

void process_before_exit(struct process *process)
{
    if (!process->launch_page || !process->request->transfers || !is_recorded(process) ||
        !*process->unforked || process->lock == thread_pointer())
        return;
    struct held_signals held = process_lock(process);

    __atomic_fetch_add(&arena_of(process)->header.changes, 1, __ATOMIC_RELEASE);
    await_answer(process);
    process_unlock(process, held);
}

/* The arena is shared memory, so a child must let go of its parent's before it runs another twin. */
void process_leave_parent(struct process *process, struct thread *thread)
{
    process->lock = NULL;
    struct held_signals held = process_lock(process);
    struct transfer_table *transfers = thread ? thread->transfers : NULL;
    uintptr_t ring =
        thread && thread->trace.chunk ? (uintptr_t)arena_slot(process, thread->record->trace) : 0;

    if (thread && arena_of(process)) {
        loan_take_inherited(process, thread);
        thread->record = NULL;
        thread->control.set = 0;
        thread_follow(thread, 0);
    }
    if (arena_of(process)) {
        if (process->control.makes_no_calls && is_recorded(process))
            arena_count_loss(process, ARENA_LOST_CHILDREN);
        if (loan_owns_segment(process))
            _writegsbase_u64(0);
        /* A launched child that cannot reach the collector has only its parent's arena to say so in. */
        bool may_be_lost = process->launch_page && !process->control.makes_no_calls && is_recorded(process);

        process->parents_header = may_be_lost ? &arena_of(process)->header : NULL;
        arena_forget(process, may_be_lost ? PAGE_BYTES : 0);
    }
    /* The fork may have come from a signal handler that interrupted work on one of these. */
    if (transfers && !process->control.makes_no_calls)
        system_map_private((uintptr_t)transfers, sizeof *transfers);
    if (ring && !process->control.makes_no_calls)
        system_map_private(ring, TRACE_RING_BYTES);
    process->armed = false;
    process->session = 0;
    *process->unforked = 1;
    process_unlock(process, held);
}
