#include "lifecycle/release.h"

#include "collector/status.h"
#include "layout/arena.h"
#include "lifecycle/arming.h"
#include "state/arena_access.h"
#include "state/lock.h"
#include "system/proc.h"
#include "system/system_call.h"
#include "system/thread_id.h"
#include "system/utility.h"
#include "threads/thread_record.h"

#include <fcntl.h>

/* Each new thread tries to release the arena once. This bounds what they pay in a process that never can. */
#define MOST_LATE_THREADS 4096

/* As getdents64 returns it. */
struct directory_entry {
    uint64_t inode;
    uint64_t position;
    uint16_t size;
    uint8_t type;
    char name[];
};

/* Whether any live thread still counts in the arena. Asking whether a thread lives takes two system calls, so
 * the search starts with the thread that it found last time. */
static bool arena_is_in_use(struct runtime_process *process)
{
    const struct arena *arena = arena_of(process);
    uint32_t count = arena->header.thread_count;

    for (uint32_t step = 0; step < count; step++) {
        uint32_t index = (process->mapped.last_user + step) % count;

        if (arena->threads[index].uses_arena && thread_id_is_alive(arena->threads[index].tid)) {
            process->mapped.last_user = index;
            return true;
        }
    }
    return false;
}

static bool has_thread_record(const struct arena *arena, uint64_t tid)
{
    for (uint32_t index = 0; index < arena->header.thread_count; index++) {
        if (arena->threads[index].tid == tid)
            return true;
    }
    return false;
}

/* Whether some thread has no record and is no older than the arena; it notes that thread's ID. Also true if
 * the threads cannot be listed. It is not inlined, to keep its buffers out of the frame of every runtime
 * call. */
__attribute__((noinline)) static bool may_have_unknown_thread(struct runtime_process *process)
{
    long folder = SYSTEM_CALL(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct directory_entry) char entries[512];
    long size = -1;

    process->mapped.unknown_thread = 0;
    while (folder >= 0 && !process->mapped.unknown_thread &&
           (size = SYSTEM_CALL(getdents64, folder, entries, sizeof entries)) > 0) {
        for (long at = 0; at < size; at += ((const struct directory_entry *)(entries + at))->size) {
            const char *name = ((const struct directory_entry *)(entries + at))->name;
            uint64_t tid = text_to_number(name);

            if (tid && !has_thread_record(arena_of(process), tid) &&
                proc_thread_start_time(folder, name) >= process->mapped.made_at_tick)
                process->mapped.unknown_thread = (uint32_t)tid;
        }
    }
    if (folder >= 0)
        SYSTEM_CALL(close, folder);
    return size != 0;
}

/* The thread that was unknown last time is tested first, which is cheaper than listing all. */
static bool all_have_left(struct runtime_process *process)
{
    uint32_t unknown = process->mapped.unknown_thread;

    return !arena_is_in_use(process) &&
           !(unknown && !has_thread_record(arena_of(process), unknown) && thread_id_is_alive(unknown)) &&
           !may_have_unknown_thread(process);
}

/* A thread without a record gets one, or it would count as unknown. */
static void leave_with_lock(struct runtime_process *process, struct runtime_thread *thread)
{
    struct arena_thread *record = thread_record_in_arena(process, thread);

    if (record || (record = thread_add_record(process, thread)))
        record->uses_arena = false;
    if (record && all_have_left(process))
        process_disarm(process);
}

/* Releasing takes system calls. In a plain executable, a seccomp filter that kills for them may have been
 * installed without the runtime's knowledge, so such a process keeps its arena. */
static bool may_ever_release(const struct runtime_process *process)
{
    return process_may_release_arena(process) && process->sees_filters &&
           !process->mapped.twins_hold_buffers && process->session &&
           process->mapped.late_threads <= MOST_LATE_THREADS;
}

/* A thread tries once for each value of the gate, until it has left. */
void release_leave_arena(struct runtime_process *process, struct runtime_thread *thread, uint64_t gate)
{
    if (thread->has_left_arena == process->control.arenas_made || thread->gate_at_last_try == gate + 1 ||
        thread->in_clock || !may_ever_release(process) || thread_is_vfork_child(process))
        return;
    struct held_signals held = process_lock_blocking_signals(process);

    thread->gate_at_last_try = gate + 1;
    if (arena_of(process) && !process->control.makes_no_calls && collector_has_ended(process)) {
        process->mapped.late_threads += !thread_record_in_arena(process, thread);
        thread->has_left_arena = process->control.arenas_made;
        leave_with_lock(process, thread);
    }
    process_unlock(process, held);
}
