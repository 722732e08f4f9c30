/* The few moments at which a process waits for its collector. None lasts long, whatever that does. */
#include "process.h"

/* One or two seconds. A collector that is there answers in about a millisecond. */
#define LONGEST_WAIT_CYCLES (1UL << 32)
/* A collector that shows signs of life may be storing a large module first. */
#define LONGEST_READING_WAIT_CYCLES (1UL << 35)
/* What a mark's expiry may be ahead, as it is rounded, before it must be from before a reboot or made up. */
#define LONGEST_HEARTBEAT_CYCLES (1UL << 36)

static bool is_ahead(uint64_t time)
{
    return time - __builtin_ia32_rdtsc() < LONGEST_HEARTBEAT_CYCLES;
}

static const struct module *find_raised_module(const struct process *process)
{
    const struct module *module = process->modules;

    while (module && !gate_is_raised(*module->gate))
        module = module->next;
    return module;
}

/* A lone library that the collector has not seen before has no probe yet. It notices the mapping. */
static bool can_be_heard(const struct process *process)
{
    if (process->launch_page)
        return process->launch_page->gate.semaphore != 0;
    return find_raised_module(process) ||
           (!process->executable && process->modules && !process->modules->next);
}

static bool is_listening(const struct process *process)
{
    return !process->has_no_clock && can_be_heard(process) && is_ahead(process->request->heartbeat_expiry);
}

bool collector_is_attached(const struct process *process)
{
    uint32_t session = process->request->session;

    return !process->launch_page && session && session != process->abandoned_session &&
           !process->has_no_clock && (find_raised_module(process) || is_listening(process));
}

bool collector_has_ended(const struct process *process)
{
    if (process->request->session == arena_header(process)->allowance.stopped_session)
        return true;
    return process->launch_page ? !process->request->session || !can_be_heard(process)
                                : !collector_is_attached(process);
}

/*
 * Other tracers may hold the semaphore up too. When it falls, but not to 0, the one that left may have been
 * this process's collector, killed. Every gate then asks, until the collector shows a sign of life or its
 * time is up.
 */
static bool seems_killed(struct process *process, uint16_t semaphore)
{
    uint64_t heartbeat_expiry = process->request->heartbeat_expiry;

    if (semaphore < this_module.last_semaphore)
        process->doubted_heartbeat = heartbeat_expiry;
    else if (process->doubted_heartbeat && process->doubted_heartbeat != heartbeat_expiry)
        process->doubted_heartbeat = 0;
    if (semaphore != this_module.last_semaphore)
        this_module.last_semaphore = semaphore;
    return (!semaphore || process->doubted_heartbeat) && !is_ahead(heartbeat_expiry);
}

uint32_t collector_session(struct process *process, uint64_t gate)
{
    uint32_t session = process->request->session;

    if (!session || session == process->abandoned_session || process->has_no_clock ||
        (process->armed && session == arena_header(process)->allowance.stopped_session))
        return 0;
    if (process->launch_page || !seems_killed(process, (uint16_t)gate))
        return gate_is_raised(gate) ? session : 0;
    /* For good, or the request would come back to life with the next tracer. */
    if (__atomic_exchange_n(&process->abandoned_session, session, __ATOMIC_RELAXED) != session &&
        process->armed)
        arena_count_loss(process, ARENA_LOST_COLLECTOR);
    return 0;
}

/* It spins, since the process may have inherited a seccomp filter that nobody has looked at yet. */
void collector_await_request(const struct process *process, uint64_t mark_limit)
{
    const volatile uint32_t *epoch = &process->control.epoch;
    uint64_t expiry = control_exec_mark_expiry(mark_limit);

    if (!expiry)
        return;
    for (uint64_t end = __builtin_ia32_rdtsc() + LONGEST_WAIT_CYCLES;
         !*epoch && is_ahead(expiry) && is_ahead(end);)
        system_pause(false);
}

static void notify(const struct process *process)
{
    const struct module *raised = find_raised_module(process);

    if (raised && !process->launch_page)
        raised->probe_enter(PROBE_NOTIFY, 0, 0);
}

/* Until the collector has written `wanted` there, if `is_to_hold`, or else something other. */
static void await_word(const struct process *process, const volatile __u32 *word, uint32_t wanted,
                       bool is_to_hold)
{
    if (!is_listening(process))
        return;
    uint64_t end = __builtin_ia32_rdtsc() + LONGEST_WAIT_CYCLES;

    while ((*word == wanted) != is_to_hold && is_listening(process) && is_ahead(end))
        system_pause(!process->control.makes_no_calls);
}

bool collector_await_acknowledgement(const struct process *process)
{
    const volatile struct arena_header *header = &arena_of(process)->header;

    if (header->acknowledged == header->changes || !process->request->answers)
        return true;
    notify(process);
    await_word(process, &header->acknowledged, header->changes, true);
    return header->acknowledged == header->changes;
}

/* Several threads may ask at once, so the answer may be to a later question. */
static bool ask_for_allowance(struct process *process, bool is_urgent, bool may_call)
{
    volatile struct arena_allowance *allowance = &arena_of(process)->header.allowance;
    /* Only the order of this thread's own filter and question matters, which a system call lies between. */
    uint32_t asked = __atomic_add_fetch(&allowance->asked, 1, __ATOMIC_RELAXED);
    uint64_t end = __builtin_ia32_rdtsc() + LONGEST_WAIT_CYCLES;

    if (is_urgent && process->launch_page && may_call)
        launch_ask_for_allowance(process);
    else if (is_urgent)
        notify(process);
    while ((int32_t)(allowance->answered - asked) < 0) {
        if (!is_listening(process) || !is_ahead(end))
            return false;
        system_pause(may_call);
    }
    return true;
}

/* Only the first is answered at once. A later one waits for a poll, when the new slots' pages show in the
 * total. */
void collector_await_allowance(struct process *process)
{
    ask_for_allowance(process, !arena_of(process)->header.allowance.asked, true);
}

void collector_watch_filters(struct process *process)
{
    arena_of(process)->header.allowance.filter_watch = FILTERS_TO_COUNT;
    ask_for_allowance(process, true, true);
}

bool collector_confirms_filters(struct process *process)
{
    bool was_answered = ask_for_allowance(process, true, false);

    arena_heed_new_filter(process);
    return was_answered && !process->control.makes_no_calls;
}

void collector_await_dismissal(const struct process *process, uint32_t session)
{
    notify(process);
    await_word(process, &process->request->session, session, false);
}

void collector_await_departure(const struct process *process)
{
    await_word(process, &process->request->session, 0, false);
}

bool collector_await_reading(const struct process *process, const volatile __u64 *position, uint64_t read,
                             __u64 *stalled)
{
    uint64_t end = __builtin_ia32_rdtsc() + LONGEST_READING_WAIT_CYCLES;

    while (process->launch_page && *stalled != read + 1 && *position == read && is_listening(process) &&
           is_ahead(end))
        system_pause(!process->control.makes_no_calls);
    *stalled = read + 1;
    return *position != read;
}
