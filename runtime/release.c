/*
 * Gives the arena back after a recording.
 *
 * A twin writes to wherever its thread's GS base leads, so nothing may be unmapped while any thread's leads
 * into the arena. Threads that counted say so when they have left. But a thread also inherits that base from
 * its starter, and may take over a fiber that is in a twin, without ever having called the runtime. So the
 * last thread to leave also makes sure that every thread it does not know is older than the arena.
 */
#include "thread.h"

#include <fcntl.h>

/* Bounds what new threads pay in a process that can never let go. */
#define MOST_LATE_THREADS 4096
/* In /proc/PID/stat, counted from the end of the name. */
#define START_TIME_FIELD 20
#define CLOCK_TICKS_PER_SECOND 100

struct directory_entry {
    uint64_t inode;
    uint64_t position;
    uint16_t size;
    uint8_t type;
    char name[];
};

bool release_is_allowed(const struct process *process)
{
    return !process->control.makes_no_calls && !process->keeps_arena && !process->request->keeps_arena;
}

void release_note_new_arena(struct process *process)
{
    struct timespec now = {0};

    if (release_is_allowed(process))
        SYSTEM_CALL(clock_gettime, CLOCK_BOOTTIME, &now);
    process->mapped.made_at_tick = (uint64_t)now.tv_sec * CLOCK_TICKS_PER_SECOND +
                                   (uint64_t)now.tv_nsec / (1000000000 / CLOCK_TICKS_PER_SECOND);
}

/* It goes on from the last user that it found, since each thread that has ended costs two system calls. */
static bool is_in_use(struct process *process)
{
    const struct arena *arena = arena_of(process);
    uint32_t count = arena->header.thread_count;

    for (uint32_t step = 0; step < count; step++) {
        uint32_t index = (process->mapped.last_user + step) % count;

        if (arena->threads[index].uses_arena && thread_is_alive(arena->threads[index].tid)) {
            process->mapped.last_user = index;
            return true;
        }
    }
    return false;
}

static bool is_known(const struct arena *arena, uint64_t tid)
{
    for (uint32_t index = 0; index < arena->header.thread_count; index++) {
        if (arena->threads[index].tid == tid)
            return true;
    }
    return false;
}

/* In clock ticks since the boot, or UINT64_MAX. */
static uint64_t start_time(long folder, const char *name)
{
    char path[sizeof "4294967295/stat"], text[512];
    size_t length = 0;

    for (; name[length] && length < sizeof path - sizeof "/stat"; length++)
        path[length] = name[length];
    for (size_t i = 0; i < sizeof "/stat"; i++)
        path[length + i] = "/stat"[i];
    long file = SYSTEM_CALL(openat, folder, path, O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return UINT64_MAX;
    long size = SYSTEM_CALL(read, file, text, sizeof text - 1);

    SYSTEM_CALL(close, file);
    text[size > 0 ? size : 0] = '\0';
    const char *found = NULL;
    int field = 0;

    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Branch): read() set it */
    for (const char *next = text; *next; next++) {
        field = *next == ')' ? 0 : field + (*next == ' ');
        found = field == START_TIME_FIELD && *next == ' ' ? next + 1 : found;
    }
    return found ? text_to_number(found) : UINT64_MAX;
}

/* False if there is none, and the list of threads could be read. */
__attribute__((noinline)) static bool may_have_unknown_heir(struct process *process)
{
    long folder = SYSTEM_CALL(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct directory_entry) char entries[512];
    long size = -1;

    process->mapped.unknown_heir = 0;
    while (folder >= 0 && !process->mapped.unknown_heir &&
           (size = SYSTEM_CALL(getdents64, folder, entries, sizeof entries)) > 0) {
        for (long at = 0; at < size; at += ((const struct directory_entry *)(entries + at))->size) {
            const char *name = ((const struct directory_entry *)(entries + at))->name;
            uint64_t tid = text_to_number(name);

            if (tid && !is_known(arena_of(process), tid) &&
                start_time(folder, name) >= process->mapped.made_at_tick)
                process->mapped.unknown_heir = (uint32_t)tid;
        }
    }
    if (folder >= 0)
        SYSTEM_CALL(close, folder);
    return size != 0;
}

static bool all_have_left(struct process *process)
{
    uint32_t heir = process->mapped.unknown_heir;

    return !is_in_use(process) && !(heir && !is_known(arena_of(process), heir) && thread_is_alive(heir)) &&
           !may_have_unknown_heir(process);
}

static void leave_with_lock(struct process *process, struct thread *thread)
{
    struct arena_thread *record = thread_record_in_arena(process, thread);

    if (record || (record = thread_add_record(process, thread)))
        record->uses_arena = false;
    if (record && all_have_left(process))
        process_disarm(process);
}

/* A process that does not see filters may have got one since it was asked to count. */
void release_leave_arena(struct process *process, struct thread *thread, uint64_t gate)
{
    if (thread->has_left_arena == process->control.arenas_made || thread->gate_at_last_try == gate + 1 ||
        thread->in_clock || !release_is_allowed(process) || !process->sees_filters ||
        process->mapped.has_shared_buffers || !process->session ||
        process->mapped.late_threads > MOST_LATE_THREADS || thread_is_vfork_child(process))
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
