#include "lifecycle/arming.h"

#include "arch/arch.h"
#include "arena/arena.h"
#include "arena/module_counters.h"
#include "arena/reserve.h"
#include "collector/launch_socket.h"
#include "collector/wait.h"
#include "layout/arena.h"
#include "state/arena_access.h"
#include "state/lock.h"
#include "state/module.h"
#include "system/system_call.h"
#include "tracing/transfers.h"

void process_admit_modules(struct runtime_process *process)
{
    /* A launching collector hears of a module only through its socket, which takes system calls. */
    bool cannot_send = process->launch_page && process->control.makes_no_calls;

    for (struct runtime_module *module = process->modules; module; module = module->next) {
        if (module->admitted || module->rejected)
            continue;
        module->rejected = cannot_send || !module_counters_admit(process, module);
        if (module->rejected || (process->launch_page && !launch_send_module(process, module)))
            process->modules_rejected++;
    }
    arena_of(process)->header.losses[ARENA_LOST_MODULES] = process->modules_rejected;
}

/* Maps the page that tells a child that it has been forked, even by a call that runs no fork handlers. */
static bool map_fork_detector(struct runtime_process *process)
{
    if (process->unforked)
        return true;
    uint32_t *page = system_map_private(0, PAGE_BYTES);

    if (!page || SYSTEM_CALL(madvise, page, PAGE_BYTES, MADV_WIPEONFORK) != 0)
        return false;
    *page = 1;
    /* The release publishes the 1. Other threads read it through the pointer, and that dependency orders
     * their loads. */
    __atomic_store_n(&process->unforked, page, __ATOMIC_RELEASE);
    return true;
}

enum control_failure process_prepare(struct runtime_process *process)
{
    if (!process->control.thread_word_offset)
        return CONTROL_NO_THREAD_WORD;
    if (!process->has_counter_base)
        return CONTROL_NO_COUNTER_BASE;
    if (process->uses_counter_base)
        return CONTROL_USES_COUNTER_BASE;
    if (!arena_of(process)) {
        if (process->control.makes_no_calls)
            return CONTROL_SANDBOXED;
        long file = map_fork_detector(process) ? arena_create(process) : -1;

        if (file < 0)
            return CONTROL_NO_MEMORY;
        bool is_unheard = process->launch_page && !launch_send_process(process, file);

        SYSTEM_CALL(close, file);
        if (is_unheard) {
            arena_drop(process);
            return CONTROL_NO_MEMORY;
        }
    }
    process_admit_modules(process);
    return CONTROL_OK;
}

bool process_await_collector(const struct runtime_process *process)
{
    bool came = collector_await_acknowledgement(process);

    transfers_tag_modules(process);
    return came;
}

/* A forked child may end at once, so it waits until an attached collector has seen why it does not count. If
 * that never happens, it counts a loss in its parent's arena. */
static void report_failure(struct runtime_process *process, uint32_t session)
{
    if (process->control.makes_no_calls)
        return;
    if (process->launch_page) {
        launch_send_failure(process);
        return;
    }
    collector_await_dismissal(process, session);
    if (process->parents_header && process->request->session == session)
        arena_header_count_loss(process->parents_header, ARENA_LOST_CHILDREN);
}

/* A child may have put private memory in the place of its parent's buffers (fork.c). The header's page then
 * stays occupied, so that no later arena is put at that address. */
static void drop_parents_header(struct runtime_process *process)
{
    if (process->parents_header && (process->request->transfers || process->request->traces))
        system_clear_page((uintptr_t)process->parents_header);
    else if (process->parents_header)
        SYSTEM_CALL(munmap, process->parents_header, PAGE_BYTES);
    process->parents_header = NULL;
}

static void arm_for_request(struct runtime_process *process, uint32_t session)
{
    process->control.failure = process_prepare(process);
    process->armed = process->control.failure == CONTROL_OK;
    if (!process->armed)
        report_failure(process, session);
    drop_parents_header(process);
    if (!process->armed)
        return;
    struct arena_header *header = &arena_of(process)->header;
    bool must_be_watched = !process->sees_filters && !process->control.makes_no_calls;

    if (must_be_watched)
        reserve_for_unseen_filters(process);
    process->mapped.was_refused = false;
    process->mapped.twins_hold_buffers |= process->request->transfers || process->request->traces;
    process->whole = process->request->all_code || !process->has_markers;
    header->whole = process->whole;
    for (int loss = 0; loss < ARENA_LOSS_COUNT; loss++)
        header->losses[loss] = loss == ARENA_LOST_MODULES ? process->modules_rejected : 0;
    /* The release pairs with the collector's read of the header: `whole` and `losses` are about this
     * session. */
    __atomic_store_n(&header->session, session, __ATOMIC_RELEASE);
    process_await_collector(process);
    if (must_be_watched)
        collector_watch_filters(process);
}

bool process_arm(struct runtime_process *process, uint32_t session)
{
    /* The acquire pairs with the release below: a thread that sees the session sees `armed` and the arena.
     * The plain loads at the end may see a later session, and then rely on x86 to keep loads in order. */
    if (__atomic_load_n(&process->session, __ATOMIC_ACQUIRE) != session) {
        struct held_signals held = process_lock(process);

        /* The request may be a newer one by now. */
        if (process->session != session && process->request->session == session) {
            arm_for_request(process, session);
            __atomic_store_n(&process->session, session, __ATOMIC_RELEASE);
        }
        process_unlock(process, held);
    }
    return process->session == session && process->armed;
}

void process_disarm(struct runtime_process *process)
{
    process->abandoned_session = process->session;
    process->armed = false;
    arena_drop(process);
    /* The next arena may have room for them. */
    for (struct runtime_module *module = process->modules; module; module = module->next)
        module->rejected = false;
    process->modules_rejected = 0;
}
