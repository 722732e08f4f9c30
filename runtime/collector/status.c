#include "collector/status.h"

#include "layout/arena.h"
#include "state/arena_access.h"

const struct runtime_module *collector_probed_module(const struct runtime_process *process)
{
    const struct runtime_module *module = process->modules;

    while (module && !gate_is_raised(*module->gate))
        module = module->next;
    return module;
}

/* The first annotated library of a plain executable has no uprobe yet if the collector has never seen its
 * file. The collector notices that it has been mapped, though. */
static bool can_be_heard(const struct runtime_process *process)
{
    if (process->launch_page)
        return process->launch_page->gate.semaphore != 0;
    return collector_probed_module(process) ||
           (!process->executable && process->modules && !process->modules->next);
}

bool collector_is_listening(const struct runtime_process *process)
{
    return !process->has_no_cycle_counter && can_be_heard(process) &&
           deadline_is_ahead(process->request->heartbeat_expiry);
}

bool collector_is_attached(const struct runtime_process *process)
{
    uint32_t session = process->request->session;

    return !process->launch_page && session && session != process->abandoned_session &&
           !process->has_no_cycle_counter &&
           (collector_probed_module(process) || collector_is_listening(process));
}

bool collector_is_recording(const struct runtime_process *process)
{
    return process->armed && (process->launch_page ? process->launch_page->gate.semaphore != 0
                                                   : collector_is_attached(process));
}

bool collector_has_ended(const struct runtime_process *process)
{
    if (process->request->session == arena_header(process)->allowance.stopped_session)
        return true;
    return process->launch_page ? !process->request->session || !can_be_heard(process)
                                : !collector_is_attached(process);
}

/*
 * Other tracers may hold the semaphore up too. When it falls, but not to 0, the tracer that left may have
 * been this process's collector, killed. The process then notes the heartbeat as doubted, which makes every
 * gate call the runtime. The doubt ends when the heartbeat moves on, and is confirmed when it expires.
 *
 * Threads race on these fields without ordering. Each works them out again at its next call.
 */
static bool seems_killed(struct runtime_process *process, uint16_t semaphore)
{
    uint64_t heartbeat_expiry = process->request->heartbeat_expiry;

    if (semaphore < this_module.last_semaphore)
        process->doubted_heartbeat = heartbeat_expiry;
    else if (process->doubted_heartbeat && process->doubted_heartbeat != heartbeat_expiry)
        process->doubted_heartbeat = 0;
    if (semaphore != this_module.last_semaphore)
        this_module.last_semaphore = semaphore;
    return (!semaphore || process->doubted_heartbeat) && !deadline_is_ahead(heartbeat_expiry);
}

uint32_t collector_session(struct runtime_process *process, uint64_t gate)
{
    uint32_t session = process->request->session;

    if (!session || session == process->abandoned_session || process->has_no_cycle_counter ||
        (process->armed && session == arena_header(process)->allowance.stopped_session))
        return 0;
    if (process->launch_page || !seems_killed(process, (uint16_t)gate))
        return gate_is_raised(gate) ? session : 0;
    /* The request is abandoned for good, or the next tracer to raise the semaphore would revive it. The
     * exchange orders nothing: it picks the one thread that counts the loss. */
    if (__atomic_exchange_n(&process->abandoned_session, session, __ATOMIC_RELAXED) != session &&
        process->armed)
        arena_count_loss(process, ARENA_LOST_COLLECTOR);
    return 0;
}
