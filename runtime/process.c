/* Arming the process, which the first thread to see a request does for all. */
#include "layout/transfers.h"
#include "thread.h"

#include <immintrin.h>
#include <signal.h>

static struct held_signals hold_signals(bool may_call)
{
    const uint64_t all = ~0UL;
    struct held_signals held = {.are_blocked = may_call};

    if (held.are_blocked)
        SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &all, &held.before, sizeof all);
    return held;
}

/* A process that is not being recorded makes no calls. */
struct held_signals process_hold_signals(const struct process *process)
{
    return hold_signals(process->request->session && !process->control.makes_no_calls);
}

void process_release_signals(struct held_signals held)
{
    if (held.are_blocked)
        SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &held.before, NULL, sizeof held.before);
}

/* Signals wait, since a handler that left by longjmp would keep the lock. A holder may take it again. */
static struct held_signals lock(struct process *process, bool may_call)
{
    if (process->lock == thread_pointer())
        return (struct held_signals){.was_locked = true};
    struct held_signals held = hold_signals(may_call && !process->control.makes_no_calls);

    for (const char *none = NULL; !__atomic_compare_exchange_n(&process->lock, &none, thread_pointer(), false,
                                                               __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
         none = NULL)
        system_pause(held.are_blocked);
    return held;
}

struct held_signals process_lock(struct process *process)
{
    return lock(process, process->request->session);
}

struct held_signals process_lock_blocking_signals(struct process *process)
{
    return lock(process, true);
}

void process_unlock(struct process *process, struct held_signals held)
{
    if (!held.was_locked)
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

static bool map_private_state(struct process *process)
{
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
        return CONTROL_NO_COUNTER_BASE;
    if (process->uses_counter_base)
        return CONTROL_USES_COUNTER_BASE;
    if (!arena_of(process)) {
        if (process->control.makes_no_calls)
            return CONTROL_SANDBOXED;
        long file = map_private_state(process) ? arena_create(process) : -1;

        if (file < 0)
            return CONTROL_NO_MEMORY;
        bool is_unheard = process->launch_page && !launch_send_process(process, file);

        SYSTEM_CALL(close, file);
        if (is_unheard) {
            arena_drop(process);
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

/* A child may end at once, so it waits until an attached collector has seen why it does not count. */
static void tell_of_failure(struct process *process, uint32_t session)
{
    if (process->control.makes_no_calls)
        return;
    if (process->launch_page) {
        launch_send_failure(process);
        return;
    }
    collector_await_dismissal(process, session);
    if (process->parents_header && process->request->session == session)
        __atomic_fetch_add(&process->parents_header->losses[ARENA_LOST_CHILDREN], 1, __ATOMIC_RELAXED);
}

static void take_up_request(struct process *process, uint32_t session)
{
    process->control.failure = process_prepare(process);
    process->armed = process->control.failure == CONTROL_OK;
    if (!process->armed)
        tell_of_failure(process, session);
    /* Or a later arena would go where the child has put memory in place of its parent's buffers. */
    if (process->parents_header && (process->request->transfers || process->request->traces))
        system_clear_page((uintptr_t)process->parents_header);
    else if (process->parents_header)
        SYSTEM_CALL(munmap, process->parents_header, PAGE_BYTES);
    process->parents_header = NULL;
    if (!process->armed)
        return;
    struct arena_header *header = &arena_of(process)->header;

    bool must_be_watched = !process->sees_filters && !process->control.makes_no_calls;

    if (must_be_watched)
        reserve_for_unseen_filters(process);
    process->mapped.was_refused = false;
    process->mapped.has_shared_buffers |= process->request->transfers || process->request->traces;
    process->whole = process->request->all_code || !process->has_markers;
    header->whole = process->whole;
    for (int loss = 0; loss < ARENA_LOSS_COUNT; loss++)
        header->losses[loss] = loss == ARENA_LOST_MODULES ? process->modules_turned_away : 0;
    __atomic_store_n(&header->session, session, __ATOMIC_RELEASE);
    await_answer(process);
    if (must_be_watched)
        collector_watch_filters(process);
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

void process_disarm(struct process *process)
{
    process->abandoned_session = process->session;
    process->armed = false;
    arena_drop(process);
    /* The next arena may have room for them. */
    for (struct module *module = process->modules; module; module = module->next)
        module->turned_away = false;
    process->modules_turned_away = 0;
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

/* The loader has just read a file, so the process may look for itself. */
static void look_for_new_filter(struct process *process)
{
    if (process->sees_filters || process->control.makes_no_calls || !process->armed)
        return;
    const struct arena_allowance *allowance = &arena_header(process)->allowance;

    if (allowance->filter_watch == FILTERS_COUNTED && sandbox_filter_count() > allowance->filters)
        process->control.makes_no_calls = 1;
}

void process_add_library(struct process *process, struct module *library)
{
    look_for_new_filter(process);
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
    } else if (library->admitted && !process->launch_page) {
        collector_await_departure(process);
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
    process->vforks = 0;
    struct held_signals held = process_lock(process);
    struct transfer_table *transfers = thread ? thread->transfers : NULL;
    uintptr_t ring =
        thread && thread->trace.chunk ? (uintptr_t)arena_slot(process, thread->record->trace) : 0;

    if (thread && arena_of(process)) {
        inheritance_take(process, thread);
        thread->record = NULL;
        thread->control.set = 0;
        thread_follow(thread, 0);
        thread->segment_is_slot = false;
    }
    if (arena_of(process)) {
        if (process->control.makes_no_calls && is_recorded(process))
            arena_count_loss(process, ARENA_LOST_CHILDREN);
        if (inheritance_owns_segment(process))
            _writegsbase_u64(thread ? thread->idle_segment : 0);
        /* A child that cannot reach the collector has only its parent's arena to say so in. */
        if (process->control.makes_no_calls || is_recorded(process) || transfers || ring) {
            process->parents_header = process->control.makes_no_calls ? NULL : arena_header(process);
            arena_unmap(process);
            process->arena_base = 0;
        } else {
            arena_drop(process);
        }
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
