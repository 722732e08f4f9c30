#include "lifecycle/follow.h"

#include "arch/arch.h"
#include "arch/asm_offsets.h"
#include "arena/counter_base.h"
#include "arena/sets.h"
#include "layout/arena.h"
#include "lifecycle/arming.h"
#include "regions/inheritance.h"
#include "state/arena_access.h"
#include "state/lock.h"
#include "state/process.h"
#include "threads/thread_record.h"
#include "tracing/tracing.h"

static bool join_arena(struct runtime_process *process, struct runtime_thread *thread, uint32_t session)
{
    if (!counter_base_is_ours(process)) {
        arena_count_loss(process, ARENA_LOST_COUNTER_BASE);
        return false;
    }
    struct arena_thread *record = thread_claim_record(process, thread);

    if (record && !record->root)
        record->root = set_create_root(process, (uint32_t)(record - arena_of(process)->threads) + 1);
    if (!record || !record->root) {
        arena_count_loss(process, ARENA_LOST_THREADS);
        return false;
    }
    if (record->session != session)
        record->sharers = 0;
    /* Time from an earlier recording, or an earlier thread, must not get into this one. */
    record->current = 0;
    record->uses_arena = true;
    /* The release pairs with the collector's read of the record: `sharers` and `current` are about this
     * session. */
    __atomic_store_n(&record->session, session, __ATOMIC_RELEASE);
    thread->has_left_arena = 0;
    thread->until_probe = thread->probe_period = 1;
    thread->random = arch_cycles();
    return true;
}

/* The lock keeps another thread from releasing the arena meanwhile. A process that makes no system calls
 * never releases it. */
static bool start_following(struct runtime_process *process, struct runtime_thread *thread, uint32_t session)
{
    if (process->control.makes_no_calls)
        return process_arm(process, session) && join_arena(process, thread, session);
    struct held_signals held = process_lock_blocking_signals(process);
    bool can_count = process_arm(process, session) && join_arena(process, thread, session);

    process_unlock(process, held);
    return can_count;
}

bool thread_follow(struct runtime_thread *thread, uint32_t session)
{
    inheritance_leave_sets(this_process(), thread);
    if (!session && thread_is_armed(thread))
        thread_spend_time_in(thread, 0, arch_cycles());
    thread->control.set = thread->slot = thread->offered_slot = 0;
    thread->fast_gate = 0;
    thread->transfers = NULL;
    tracing_follow(this_process(), thread, session && this_process()->request->traces);
    /* The deeper regions lay in the arena. The others stay open, but this recording has not seen them
     * begin. */
    if (thread->control.depth > THREAD_OWN_DEPTH)
        thread->control.depth = THREAD_OWN_DEPTH;
    for (uint32_t depth = 0; depth < thread->control.depth; depth++) {
        thread->open[depth].started = 0;
        thread->open[depth].origin &= ~ORIGIN_PROBED;
    }
    thread->session = session;
    return session && start_following(this_process(), thread, session);
}
