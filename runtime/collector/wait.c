#include "collector/wait.h"

#include "arch/arch.h"
#include "collector/launch_socket.h"
#include "collector/status.h"
#include "layout/arena.h"
#include "layout/control.h"
#include "state/arena_access.h"
#include "state/module.h"
#include "system/proc.h"
#include "system/system_call.h"

/* One or two seconds. A collector that is there answers in about a millisecond. */
#define LONGEST_WAIT_CYCLES (1UL << 32)
/* Longer, since a collector whose heartbeat goes on may be storing a large module first. */
#define LONGEST_READING_WAIT_CYCLES (1UL << 35)
/* Hundreds of spinning threads would keep the collector from running, so any beyond these sleep in futex(). A
 * filter could forbid even that, but then none of so many threads could use a lock. */
#define MOST_SPINNING_THREADS 8

/* It spins, since the process may have inherited a seccomp filter that nobody has looked at yet. */
void collector_await_request(const struct runtime_process *process, uint64_t exec_mark)
{
    const volatile uint32_t *epoch = &process->control.epoch;
    uint64_t expiry = control_exec_mark_expiry(exec_mark);

    if (!expiry)
        return;
    for (uint64_t end = arch_cycles() + LONGEST_WAIT_CYCLES;
         !*epoch && deadline_is_ahead(expiry) && deadline_is_ahead(end);)
        system_pause(false);
}

/* Wakes an attached collector through its uprobe, without a system call. */
static void notify_collector(const struct runtime_process *process)
{
    const struct runtime_module *raised = collector_probed_module(process);

    if (raised && !process->launch_page)
        raised->probe_enter(PROBE_NOTIFY, 0, 0);
}

/* Waits until the word equals `value`, or if `until_equal` is false until it differs. */
static void await_word(const struct runtime_process *process, const volatile __u32 *word, uint32_t value,
                       bool until_equal)
{
    if (!collector_is_listening(process))
        return;
    uint64_t end = arch_cycles() + LONGEST_WAIT_CYCLES;

    while ((*word == value) != until_equal && collector_is_listening(process) && deadline_is_ahead(end))
        system_pause(!process->control.makes_no_calls);
}

bool collector_await_acknowledgement(const struct runtime_process *process)
{
    const volatile struct arena_header *header = &arena_of(process)->header;

    if (header->acknowledged == header->changes || !process->request->answers)
        return true;
    notify_collector(process);
    await_word(process, &header->acknowledged, header->changes, true);
    return header->acknowledged == header->changes;
}

enum waiting {
    WAIT_ASLEEP,   /* with the lock held */
    WAIT_SPINNING, /* without any system call */
    WAIT_IN_FUTEX,
};

/* Without the lock, another thread may unload a library at any time, so this looks at no module but its own.
 */
static bool may_still_answer(const struct runtime_process *process)
{
    return gate_is_raised(this_gate) && deadline_is_ahead(process->request->heartbeat_expiry);
}

/* Returns whether the collector answered. Unless the question is urgent, it is left for the collector's next
 * poll. Several threads may ask at once, so the answer may be to a later question. */
static bool ask_for_allowance(struct runtime_process *process, bool is_urgent, enum waiting waiting)
{
    volatile struct arena_allowance *allowance = &arena_of(process)->header.allowance;
    /* Relaxed: the question need only follow a filter that this thread has installed, and that system call
     * orders them. */
    uint32_t asked = __atomic_add_fetch(&allowance->asked, 1, __ATOMIC_RELAXED);
    uint64_t end = arch_cycles() + LONGEST_WAIT_CYCLES;
    bool has_lock = waiting == WAIT_ASLEEP;

    if (is_urgent && has_lock && process->launch_page)
        launch_ask_for_allowance(process);
    else if (is_urgent && has_lock)
        notify_collector(process);
    else if (is_urgent && !process->launch_page)
        this_module.probe_enter(PROBE_NOTIFY, 0, 0);
    while ((int32_t)(allowance->answered - asked) < 0) {
        if (!(has_lock ? collector_is_listening(process) : may_still_answer(process)) ||
            !deadline_is_ahead(end))
            return false;
        if (waiting == WAIT_IN_FUTEX)
            system_nap_in_futex();
        else
            system_pause(waiting == WAIT_ASLEEP);
    }
    return true;
}

/* Only the first question is urgent. By the next poll the pages of the last slots show in the memory that the
 * collector measures, so its answer to a later one is better then. */
void collector_await_allowance(struct runtime_process *process)
{
    ask_for_allowance(process, !arena_of(process)->header.allowance.asked, WAIT_ASLEEP);
}

void collector_watch_filters(struct runtime_process *process)
{
    volatile struct arena_allowance *allowance = &arena_of(process)->header.allowance;

    /* The collector must see this no later than the question, which relies on x86 to keep stores in order. */
    allowance->filter_watch = FILTERS_TO_COUNT;
    if (ask_for_allowance(process, true, WAIT_ASLEEP))
        return;
    /* A later count could include a filter that nobody has checked. Without /proc, any filter is taken as
     * new. */
    allowance->filters = process_may_read_proc(process) ? (uint32_t)proc_filter_count() : 0;
    allowance->filter_watch = FILTERS_COUNTED;
}

bool collector_confirms_filters(struct runtime_process *process)
{
    const volatile struct arena_allowance *allowance = &arena_of(process)->header.allowance;

    /* After one wait in vain there is no other until the collector is back, or every marker would wait. */
    if (process->mapped.waited_in_vain && allowance->answered != allowance->asked)
        return false;
    uint32_t *waiting_threads = &process->mapped.threads_awaiting_filters;
    /* Relaxed, both: the count only chooses how to wait. */
    bool spins = __atomic_fetch_add(waiting_threads, 1, __ATOMIC_RELAXED) < MOST_SPINNING_THREADS;
    bool was_answered = ask_for_allowance(process, true, spins ? WAIT_SPINNING : WAIT_IN_FUTEX);

    __atomic_fetch_sub(waiting_threads, 1, __ATOMIC_RELAXED);
    process->mapped.waited_in_vain = !was_answered;
    arena_heed_new_filter(process);
    return was_answered && !process->control.makes_no_calls;
}

void collector_await_dismissal(const struct runtime_process *process, uint32_t session)
{
    notify_collector(process);
    await_word(process, &process->request->session, session, false);
}

void collector_await_departure(const struct runtime_process *process)
{
    await_word(process, &process->request->session, 0, false);
}

bool collector_await_reading(const struct runtime_process *process, const volatile __u64 *position,
                             uint64_t read, __u64 *stalled)
{
    uint64_t end = arch_cycles() + LONGEST_READING_WAIT_CYCLES;

    while (process->launch_page && *stalled != read + 1 && *position == read &&
           collector_is_listening(process) && deadline_is_ahead(end))
        system_pause(!process->control.makes_no_calls);
    *stalled = read + 1;
    return *position != read;
}
