#include "lifecycle/thread_state.h"

#include "arch/asm_offsets.h"
#include "collector/status.h"
#include "layout/arena.h"
#include "lifecycle/arming.h"
#include "state/arena_access.h"
#include "state/process.h"
#include "system/thread_local.h"
#include "threads/thread_keys.h"
#include "threads/thread_pool.h"

struct runtime_thread *thread_state_find_or_create(void)
{
    struct runtime_process *process = this_process();

    if (process->thread_offset || !process->control.thread_word_offset ||
        *thread_local_word(process->control.thread_word_offset))
        return this_thread();
    uint32_t session = collector_session(process, this_gate);
    bool armed = session && process_arm(process, session);

    /* With no marker to note and no arena to leave, a thread needs no state. */
    if (!armed && !process->has_markers && !arena_of(process))
        return NULL;
    struct runtime_thread *thread = thread_pool_claim(process);

    if (!thread && armed)
        arena_count_loss(process, ARENA_LOST_THREADS);
    thread_keys_set_word(process, thread ? (uintptr_t)thread : THREAD_REJECTED);
    return thread;
}
