#include "dispatcher/sets.h"

#include "arena/reserve.h"
#include "calls/events.h"
#include "calls/marker.h"
#include "calls/marker_fast.h"
#include "calls/runtime_call.h"
#include "dispatcher/tables.h"
#include "regions/inheritance_handoff.h"
#include "regions/openmp.h"
#include "state/arena_access.h"
#include "state/this_thread.h"
#include "system/thread_local.h"

uintptr_t *dispatcher_runtime_base(void)
{
    return &((struct translated_thread *)thread_pointer())->runtime_base;
}

/* The arena may be unmapped in the runtime, and a signal must still find the thread. */
uintptr_t sets_enter_runtime(struct translated_thread *thread)
{
    machine_set_counter_base(&thread->context, (uintptr_t)thread->context.home_words);
    return machine_swap_thread_pointer((uintptr_t)thread->owner);
}

/* Twins have no checks, so a thread whose inherited region has ended is fetched by emptying its tables. */
static void fetch_inheritors(const struct runtime_process *process)
{
    if (translated.inheritances_closed == process->inheritances_closed)
        return;
    translated.inheritances_closed = process->inheritances_closed;
    if (translated.translated_threads > 1)
        tables_forget_landings();
}

/* Not inlined, so that no use of the runtime's thread pointer can be moved past the swap. */
__attribute__((noinline)) static uintptr_t find_counter_base(struct translated_thread *owner)
{
    struct runtime_process *process = &translated.runtime;
    const struct runtime_thread *counted = this_thread();

    if (!thread_is_armed(counted))
        return 0;
    if (!counted->slot && !owner->spare_slot)
        owner->spare_slot = reserve_take_slot(process, 0);
    uint32_t slot = counted->slot ? counted->slot : owner->spare_slot;
    uintptr_t base = (uintptr_t)arena_slot(process, slot) + geometry_library_distance(&process->geometry) +
                     SET_COUNTERS_OFFSET;

    if (slot && !counted->slot)
        *arena_check_word(process, slot) = 1;
    fetch_inheritors(process);
    return slot ? base : 0;
}

bool sets_leave_runtime(struct translated_thread *thread, uintptr_t thread_pointer)
{
    thread->counter_base = find_counter_base(thread->owner);
    machine_swap_thread_pointer(thread_pointer);
    if (thread->counter_base)
        machine_set_counter_base(&thread->context, thread->counter_base);
    return thread->counter_base != 0;
}

bool sets_catch_up(struct translated_thread *thread)
{
    uintptr_t pointer = sets_enter_runtime(thread);

    runtime_call_route();
    return sets_leave_runtime(thread, pointer);
}

bool sets_are_stale(const struct translated_thread *thread)
{
    return !((const volatile uint64_t *)thread->counter_base)[WORD_CHECK / sizeof(uint64_t)];
}

/* The dispatcher sees threads, forks and filters itself, at their system calls. */
__attribute__((noinline)) static void call_hook(int hook, struct hook_arguments *arguments, uintptr_t address)
{
    uint64_t first = arguments->first;

    if (hook == HOOK_BEGIN)
        marker_fast_begin(first, arguments->second, address);
    else if (hook == HOOK_BEGIN_NAMED)
        marker_fast_begin_named((const char *)first, arguments->second, address);
    else if (hook == HOOK_END)
        marker_fast_end(first, arguments->second);
    else if (hook == HOOK_UNWIND)
        marker_unwind(0, arguments->second);
    else if (hook == HOOK_OPENMP_REGION)
        arguments->saved.rax =
            (long)openmp_region_for((const void *)*arch_saved_argument(&arguments->saved, 0));
    else if (translated.has_runtime_module &&
             ((uint32_t)first == EVENT_STARTS_TEAM || (uint32_t)first == EVENT_MAKES_TASK))
        events_handle((enum runtime_event)first, 0, address, &arguments->saved);
}

bool sets_serve_hook(struct translated_thread *thread, int hook, uintptr_t address)
{
    struct hook_arguments arguments = machine_read_hook(&thread->context.state);
    uintptr_t pointer = sets_enter_runtime(thread);

    call_hook(hook, &arguments, address);
    machine_finish_hook(&thread->context.state, &arguments);
    return sets_leave_runtime(thread, pointer);
}

/* A thread that starts with the number of an inheritance as its counter base takes that up. */
__attribute__((noinline)) static uintptr_t open_inheritance(void)
{
    struct runtime_call call;

    if (!runtime_call_start(&call, (uintptr_t)&call))
        return 0;
    handoff_offer(call.process, call.thread, NULL);
    uintptr_t number = call.thread->idle_base;

    runtime_call_finish(&call);
    return number;
}

void sets_hand_down(struct translated_thread *starter, struct translated_thread *child)
{
    uintptr_t pointer = sets_enter_runtime(starter);

    child->runtime_base = open_inheritance();
    sets_leave_runtime(starter, pointer);
}
