#include "threads/thread_record.h"

#include "arena/reserve.h"
#include "state/arena_access.h"
#include "system/system_call.h"
#include "system/thread_id.h"
#include "system/thread_local.h"

/* Up to so many threads, and while slots are not scarce, no record is reused. */
#define THREADS_KEPT_APART 1024
/* How many records a new thread tests with system calls. */
#define REUSE_ATTEMPTS 64

static uint32_t own_thread_id(const struct runtime_process *process)
{
    return process->control.makes_no_calls ? thread_id_from_glibc() : (uint32_t)SYSTEM_CALL(gettid);
}

bool thread_is_vfork_child(const struct runtime_process *process)
{
    return process->vforks && own_thread_id(process) != thread_id_from_glibc();
}

static struct arena_thread *make_own_record(const struct runtime_process *process,
                                            struct runtime_thread *thread, struct arena_thread *record)
{
    record->pointer = (uintptr_t)thread_pointer();
    /* The release pairs with the acquire in take_record_of_ended(). */
    __atomic_store_n(&record->tid, own_thread_id(process), __ATOMIC_RELEASE);
    thread->record_arena = process->control.arenas_made;
    return thread->record = record;
}

/* Several new threads may try at once. The one that clears the ID gets the record. */
static bool take_record_of_ended(struct arena_thread *record, uint32_t ended_tid)
{
    /* The acquire pairs with the release in make_own_record(). What the ended thread wrote after that is
     * ordered by its exit. */
    if (!ended_tid ||
        !__atomic_compare_exchange_n(&record->tid, &ended_tid, 0, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
        return false;
    record->sharers++;
    return true;
}

/* The relaxed loads only find candidates; take_record_of_ended() decides. Threads also race on the cursor,
 * which does no harm. */
static struct arena_thread *reuse_record(struct runtime_process *process)
{
    struct arena_thread *records = arena_of(process)->threads;
    uint32_t count = __atomic_load_n(&arena_of(process)->header.thread_count, __ATOMIC_RELAXED);

    /* Two live threads never have one thread pointer, and glibc mostly gives a new thread an old one's. */
    for (struct arena_thread *record = records + count; record-- > records;) {
        uint32_t tid = __atomic_load_n(&record->tid, __ATOMIC_RELAXED);

        if (record->pointer == (uintptr_t)thread_pointer() && take_record_of_ended(record, tid))
            return record;
    }
    for (uint32_t attempt = 0;
         !process->control.makes_no_calls && attempt < REUSE_ATTEMPTS && attempt < count; attempt++) {
        struct arena_thread *record = &records[process->reuse_cursor++ % count];

        if (record->tid && !thread_id_is_alive(record->tid) && take_record_of_ended(record, record->tid))
            return record;
    }
    return NULL;
}

struct arena_thread *thread_add_record(struct runtime_process *process, struct runtime_thread *thread)
{
    struct arena *arena = arena_of(process);
    uint32_t count = __atomic_load_n(&arena->header.thread_count, __ATOMIC_RELAXED);

    /* Whoever sees the new count may read the entry, so the release puts the count after its mapping. Those
     * readers use relaxed or plain loads, which relies on x86 to keep loads in order. */
    do {
        if (count >= ARENA_MAX_THREADS ||
            !reserve_take_entry(process, &process->mapped.threads_end, &arena->threads[count]))
            return NULL;
    } while (!__atomic_compare_exchange_n(&arena->header.thread_count, &count, count + 1, false,
                                          __ATOMIC_RELEASE, __ATOMIC_RELAXED));
    return make_own_record(process, thread, &arena->threads[count]);
}

struct arena_thread *thread_record_in_arena(const struct runtime_process *process,
                                            const struct runtime_thread *thread)
{
    return thread->record_arena == process->control.arenas_made ? thread->record : NULL;
}

struct arena_thread *thread_claim_record(struct runtime_process *process, struct runtime_thread *thread)
{
    struct arena_thread *record = thread_record_in_arena(process, thread);

    if (record)
        return record;
    if (arena_of(process)->header.thread_count >= THREADS_KEPT_APART || reserve_is_low(process))
        record = reuse_record(process);
    return record ? make_own_record(process, thread, record) : thread_add_record(process, thread);
}

/* The collector and inheritance_close() read `current` while the thread runs. That they see these plain
 * stores in this order relies on x86. */
void thread_spend_time_in(struct runtime_thread *thread, uint32_t slot, uint64_t now)
{
    struct arena_thread *record = thread->record;

    if (record->current)
        arena_stats(this_process(), record->current)->cycles += now - record->since;
    record->since = now;
    record->current = slot;
}
