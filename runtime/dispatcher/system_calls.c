#include "dispatcher/system_calls.h"

#include "dispatcher/actions.h"
#include "dispatcher/children.h"
#include "dispatcher/escape.h"
#include "dispatcher/filters.h"
#include "dispatcher/modules.h"
#include "dispatcher/signals.h"
#include "dispatcher/tables.h"
#include "system/readable.h"
#include "system/system_call.h"

#include <errno.h>
#include <sys/ptrace.h>

#define SANITIZER_HEAP_FROM 0x700000000000UL
#define SANITIZER_HEAP_BYTES (1UL << 40)

void system_calls_watch(void)
{
    static const short numbers[] = {
        SYS_mmap,         SYS_munmap,       SYS_mremap,   SYS_mprotect, SYS_pkey_mprotect,
        SYS_clone,        SYS_clone3,       SYS_execve,   SYS_execveat, SYS_exit,
        SYS_rt_sigaction, SYS_rt_sigreturn, SYS_prctl,    SYS_seccomp,  SYS_rseq,
        SYS_setrlimit,    SYS_prlimit64,    SYS_mlockall, SYS_ptrace,   MACHINE_WATCHED_CALLS,
    };

    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        tables_watch_call(numbers[i]);
}

/* Whether the program is about to map over something of the dispatcher's, or unmap it. */
static bool touches_ours(uintptr_t start, uint64_t length)
{
    return start - DISPATCH_AREA < DISPATCH_AREA_BYTES || DISPATCH_AREA - start < length ||
           modules_overlap_view(start, length);
}

static bool touches_arena(uintptr_t start, uint64_t length)
{
    const struct runtime_process *process = &translated.runtime;
    uintptr_t first = geometry_scratch_start(&process->geometry);

    return start + length > first &&
           start < process->arena_base + ARENA_SLOTS_OFFSET + 2 * geometry_half(&process->geometry);
}

/* ThreadSanitizer reserves such a heap, and then ends the process if it finds a mapping as far out as the
 * arena. */
static bool lays_out_address_space(uintptr_t start, uint64_t length)
{
    return start >= SANITIZER_HEAP_FROM && length >= SANITIZER_HEAP_BYTES;
}

/* A whole module may go, as at dlclose(). A twin would go on running the old code of a part. */
static enum escape_reason check_replacement(uintptr_t start, uint64_t length, uintptr_t caller)
{
    if (modules_are_cut(start, length) || caller - start < length)
        return ESCAPE_CHANGED_CODE;
    return touches_ours(start, length) ? ESCAPE_MEMORY : ESCAPE_NONE;
}

/* A shared mapping can be written through another, so it gets no twin. */
static void map_memory(struct translated_thread *thread)
{
    struct machine_state *state = &thread->context.state;
    uint64_t length = state_call_argument(state, 1), flags = state_call_argument(state, 3);
    int protection = (int)state_call_argument(state, 2);

    if (flags & MAP_FIXED)
        modules_remove(state_call_argument(state, 0), length);
    if (!(protection & PROT_EXEC) || (flags & (MAP_TYPE | MAP_ANONYMOUS)) != MAP_PRIVATE)
        return;
    long start = state_make_call(state);

    if (start > 0)
        modules_add(thread,
                    (struct mapped_code){(int)state_call_argument(state, 4), (uintptr_t)start,
                                         state_call_argument(state, 5), length, protection & PROT_WRITE});
    state_finish_call(state, start);
}

/* Twins and counters take many addresses and little memory. A limit on the first, or a lock, would charge
 * them all. */
static bool limits_memory(long number, const struct machine_state *state)
{
    bool has_process = number == SYS_prlimit64;
    uintptr_t limit = state_call_argument(state, 1 + has_process);

    if (number != SYS_setrlimit && !has_process)
        return number == SYS_mlockall;
    return (int)state_call_argument(state, has_process) == RLIMIT_AS && limit && memory_is_readable(limit) &&
           *(const uint64_t *)limit < DISPATCHER_LEAST_ADDRESS_SPACE;
}

static enum escape_reason check_change(uintptr_t start, uint64_t length)
{
    return modules_overlap(start, length) ? ESCAPE_CHANGED_CODE
           : touches_ours(start, length)  ? ESCAPE_MEMORY
                                          : ESCAPE_NONE;
}

static enum escape_reason find_obstacle(long number, const struct machine_state *state, uintptr_t address)
{
    uintptr_t start = state_call_argument(state, 0);
    uint64_t length = state_call_argument(state, 1), third = state_call_argument(state, 2);
    uint64_t flags = state_call_argument(state, 3);

    switch (number) {
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        return (third & (PROT_EXEC | PROT_WRITE)) != PROT_EXEC ? check_change(start, length) : ESCAPE_NONE;
    case SYS_mremap:
        return check_change(start, length) || !(flags & MREMAP_FIXED)
                   ? check_change(start, length)
                   : check_change(state_call_argument(state, 4), third);
    case SYS_mmap:
        if (!(flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)))
            return ESCAPE_NONE;
        return touches_arena(start, length) || lays_out_address_space(start, length)
                   ? ESCAPE_MEMORY
                   : check_replacement(start, length, address);
    case SYS_munmap:
        return check_replacement(start, length, address);
    case SYS_ptrace:
        return start == PTRACE_TRACEME ? ESCAPE_DEBUGGER : ESCAPE_NONE;
    default:
        return filters_forbid_counting(number, state) ? ESCAPE_SANDBOX
               : limits_memory(number, state)         ? ESCAPE_MEMORY
                                                      : machine_check_call(state);
    }
}

static void set_action(struct translated_thread *thread, uintptr_t address)
{
    if (!actions_set(thread))
        escape_at(thread, address, ESCAPE_NONE);
}

void system_calls_serve(struct translated_thread *thread, uintptr_t address)
{
    struct machine_state *state = &thread->context.state;
    long number = (uint32_t)*state_call_result(state);
    enum escape_reason obstacle = find_obstacle(number, state, address);

    if (obstacle == ESCAPE_CHANGED_CODE)
        modules_report_change(state_call_argument(state, 0), state_call_argument(state, 1));
    if (obstacle)
        escape_at(thread, address, obstacle);
    if (obstacle || machine_hide_counter_base(state))
        return;
    if (number == SYS_mmap)
        map_memory(thread);
    else if (number == SYS_munmap)
        modules_remove(state_call_argument(state, 0), state_call_argument(state, 1));
    else if (number == SYS_clone || number == SYS_clone3 || machine_fork_flags(number) >= 0)
        children_clone(thread, address);
    else if (number == SYS_execve || number == SYS_execveat)
        children_exec(thread);
    else if (number == SYS_exit)
        children_exit_thread(thread);
    else if (number == SYS_rt_sigaction)
        set_action(thread, address);
    else if (number == SYS_rt_sigreturn)
        signals_return(thread, address);
    /* The kernel would not know a twin for a restartable sequence. Programs do without, as on Linux
     * before 4.18. */
    else if (number == SYS_rseq)
        state_finish_call(state, -ENOSYS);
}
