/*
 * A thread's trace: see layout/trace.h. Its third bodies write the records, and come here when the cursor
 * says that they may not: the chunk is full, the set has changed, or the thread is not to trace.
 *
 * A signal handler may trace at any time, so the cursor is changed in single instructions.
 */
#include "tracing/tracing.h"

#include "arch/arch.h"
#include "arena/reserve.h"
#include "collector/wait.h"
#include "layout/arena.h"
#include "layout/control.h"
#include "layout/symbols.h"
#include "state/arena_access.h"
#include "state/lock.h"
#include "state/this_thread.h"
#include "system/thread_local.h"
#include "system/utility.h"

/* Not 0, and in no chunk. */
#define CURSOR_WAITING 1
/* Records that are refused still move the cursor. This much room keeps one that is paused from reaching its
 * chunk. */
#define CHUNK_MARGIN 4096

char trace_discard[TRACE_MAX_RECORD] __asm__(SYMBOL_NAME(SYMBOL_TRACE_DISCARD));

static volatile uint64_t *cursor_of(const struct runtime_process *process)
{
    return thread_local_word(process->trace_offset);
}

static bool replace_cursor(const struct runtime_process *process, uint64_t seen, uint64_t next)
{
    return __atomic_compare_exchange_n(cursor_of(process), &seen, next, false, __ATOMIC_RELAXED,
                                       __ATOMIC_RELAXED);
}

static bool has_room_after(const struct runtime_thread *thread, uint64_t position)
{
    return thread->trace.chunk && position - thread->trace.chunk < TRACE_CHUNK_BYTES - CHUNK_MARGIN;
}

void tracing_pause(const struct runtime_process *process, struct runtime_thread *thread)
{
    uint64_t seen;
    uint64_t paused;

    if (!thread->slot && !thread->trace.trace_break)
        thread->trace.trace_break = TRACE_AFTER_REGION;
    do {
        seen = *cursor_of(process);
        paused = has_room_after(thread, seen | TRACE_CHUNK_BYTES) ? seen & ~(uint64_t)TRACE_CHUNK_BYTES
                                                                  : CURSOR_WAITING;
    } while (!replace_cursor(process, seen, thread->trace.in_window && !thread->trace.in_gap ? paused : 0));
}

/* A library that comes back has the same index elsewhere, and only a sync's time tells a reader so. */
void tracing_note_load(const struct runtime_process *process)
{
    struct runtime_thread *thread = this_thread();

    if (thread && thread->trace.is_wanted)
        tracing_pause(process, thread);
}

void tracing_follow(const struct runtime_process *process, struct runtime_thread *thread, bool is_wanted)
{
    const volatile struct control_request *request = process->request;

    thread->trace = (struct thread_trace){
        .is_wanted = is_wanted,
        .in_window = is_wanted && (!request->point_count || request->points[0] == 0),
    };
    if (process->trace_offset)
        *cursor_of(process) = 0;
}

void tracing_set_window(const struct runtime_process *process, struct runtime_thread *thread, bool is_open)
{
    if (is_open == thread->trace.in_window)
        return;
    thread->trace.in_window = is_open;
    thread->trace.attempts = is_open ? TRACE_ATTEMPTS : 0;
    if (thread->trace.trace_break < TRACE_AFTER_WINDOW)
        thread->trace.trace_break = TRACE_AFTER_WINDOW;
    tracing_pause(process, thread);
}

static struct trace_ring *ring_of(const struct runtime_process *process, const struct runtime_thread *thread)
{
    return arena_slot(process, thread->record->trace);
}

/* Not at the first free chunk, or a trace would be all gaps. */
void tracing_end_gap(const struct runtime_process *process, struct runtime_thread *thread)
{
    const volatile struct trace_ring *ring = ring_of(process, thread);

    if (!thread->record->trace || ring->begun - ring->read > TRACE_RING_CHUNKS / 2)
        return;
    thread->trace.in_gap = false;
    tracing_pause(process, thread);
}

static bool await_chunk(const struct runtime_process *process, struct trace_ring *ring)
{
    uint64_t read = __atomic_load_n(&ring->read, __ATOMIC_ACQUIRE);

    return ring->begun - read < TRACE_RING_CHUNKS ||
           collector_await_reading(process, &ring->read, read, &ring->stalled);
}

static bool begin_chunk(struct runtime_process *process, struct runtime_thread *thread)
{
    if (!thread->record->trace)
        thread->record->trace = reserve_take_slot(process, TRACE_RING_BYTES);
    if (!thread->record->trace) {
        arena_count_loss(process, ARENA_LOST_TRACES);
        return false;
    }
    struct trace_ring *ring = ring_of(process, thread);
    uintptr_t first = round_up((uintptr_t)(ring + 1), 2UL * TRACE_CHUNK_BYTES) + TRACE_CHUNK_BYTES;

    if (!await_chunk(process, ring)) {
        ring->gaps++;
        return false;
    }
    uintptr_t next = thread->trace.chunk = first + ring->begun % TRACE_RING_CHUNKS * 2 * TRACE_CHUNK_BYTES;
    uint64_t words = TRACE_CHUNK_BYTES / sizeof(uint64_t);

    /* One without its first tag is new, or was freed by the collector. A short thread then takes only a page.
     */
    if (*(const uint8_t *)next)
        arch_zero_words(next, words);
    *(uint8_t *)thread->trace.chunk = TRACE_TAG_SYNC;
    ring->first_chunk = first - (uintptr_t)ring;
    __atomic_store_n(&ring->begun, ring->begun + 1, __ATOMIC_RELEASE);
    return true;
}

/* Signals wait meanwhile, since their handlers would have nowhere to write. */
static struct trace_sync *sync_in_new_chunk(struct runtime_process *process, struct runtime_thread *thread)
{
    struct held_signals held = process_hold_signals(process);
    bool has_chunk = begin_chunk(process, thread);
    uintptr_t chunk = has_chunk ? thread->trace.chunk : 0;

    *cursor_of(process) = has_chunk ? chunk + sizeof(struct trace_sync) : 0;
    if (!has_chunk) {
        thread->trace.in_gap = true;
        thread->trace.trace_break = TRACE_AFTER_LOSS;
    }
    process_release_signals(process, held);
    return (struct trace_sync *)chunk;
}

static struct trace_sync *reserve_sync(struct runtime_process *process, struct runtime_thread *thread)
{
    for (;;) {
        uint64_t seen = *cursor_of(process);
        uint64_t position = seen | TRACE_CHUNK_BYTES;

        if (!has_room_after(thread, position))
            return sync_in_new_chunk(process, thread);
        if (replace_cursor(process, seen, position + sizeof(struct trace_sync)))
            return (struct trace_sync *)position;
    }
}

/* Returns the stack pointer from before the pushes. */
static const uint64_t *take_pushed(struct trace_sync *sync, const uint64_t *stack, uint32_t description)
{
    stack += (description & TRACE_SAVED_FLAGS) != 0;
    for (int reg = TRACE_REGISTERS; reg-- > 0;) {
        if (description & 1U << reg)
            sync->registers[reg] = *stack++;
    }
    return stack + (description & TRACE_SAVED_RED_ZONE ? ARCH_RED_ZONE_WORDS : 0);
}

/* In a handler that interrupts a change of set, the counter base may be ahead of the thread's own note. */
static uint32_t slot_in_use(const struct runtime_process *process, const struct runtime_thread *thread)
{
    uint64_t base = thread->busy ? arch_counter_base() : 0;
    uint64_t distance = base + process->geometry.linked_counters - (uintptr_t)arena_slot(process, 0);

    return base && thread->trace.is_wanted ? (uint32_t)(distance / process->geometry.stride) : thread->slot;
}

bool tracing_sync(uintptr_t place, uint64_t descriptions, const uint64_t *registers)
{
    struct runtime_process *process = this_process();
    struct runtime_thread *thread = this_thread();
    uint32_t slot = thread ? slot_in_use(process, thread) : 0;

    if (!slot || !thread->trace.in_window || thread->trace.in_gap || !*process->unforked ||
        thread->session != process->request->session) {
        *cursor_of(process) = 0;
        return false;
    }
    struct trace_sync *sync = reserve_sync(process, thread);

    if (!sync)
        return false;
    sync->tag = TRACE_TAG_SYNC;
    sync->trace_break = thread->trace.trace_break;
    sync->set = (uint16_t)slot;
    sync->place = place + this_module.control.trace_tag;
    sync->time = arch_cycles();
    sync->thread_pointer = (uintptr_t)thread_pointer();
    for (int reg = 0; reg < TRACE_REGISTERS; reg++)
        sync->registers[reg] = registers[reg];
    /* Above them is the return address. */
    const uint64_t *stack = take_pushed(sync, registers + TRACE_REGISTERS + 1, (uint32_t)descriptions);

    sync->registers[ARCH_STACK_POINTER_NUMBER] =
        (uintptr_t)take_pushed(sync, stack, (uint32_t)(descriptions >> 32));
    thread->trace.trace_break = TRACE_UNBROKEN;
    thread->trace.attempts = 0;
    return true;
}
