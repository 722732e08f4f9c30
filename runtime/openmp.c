/*
 * An OpenMP team or task counts towards the regions in which it was made, whichever thread runs it, and when.
 *
 * libomp hands a worker nothing of ours but the address of the function to run. So the runtime gives libomp
 * one of its stubs instead (openmp_stubs.S), each of which stands for one function and one chain of regions.
 * The stub opens the chain as if it were a region, calls the function, and closes it again.
 */
#include "thread.h"

#define TASK_PARAMETERS 2
/* A team's function has these before the variables that it shares. */
#define TEAM_PARAMETERS 2

/* An entry never changes once it has its function, since a task may run at any later time. */
struct openmp_work {
    uintptr_t function;
    uint32_t parameter_count;
    uint32_t chain_plus_one;
};
_Static_assert(sizeof(struct openmp_work) == OPENMP_STUB_BYTES &&
                   offsetof(struct openmp_work, parameter_count) == WORK_PARAMETER_COUNT,
               "quiet.h is out of date");

struct openmp_work openmp_works[OPENMP_STUBS] RUNTIME_PRIVATE(openmp_works)
    __attribute__((visibility("hidden")));
extern const char openmp_stubs[] RUNTIME_PRIVATE(openmp_stubs) __attribute__((visibility("hidden")));

/* Returns the function itself if no stub is left. */
static uintptr_t stub_for(const struct process *process, uintptr_t function, uint32_t parameters,
                          uint32_t chain)
{
    for (uint64_t step = 0; step < OPENMP_STUBS; step++) {
        uint64_t index = (function / 16 + chain + step) % OPENMP_STUBS;
        struct openmp_work *work = &openmp_works[index];
        uint32_t held = __atomic_load_n(&work->chain_plus_one, __ATOMIC_RELAXED);

        if (!held && __atomic_compare_exchange_n(&work->chain_plus_one, &held, chain + 1, false,
                                                 __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            work->parameter_count = parameters;
            __atomic_store_n(&work->function, function, __ATOMIC_RELEASE);
            held = chain + 1;
        }
        /* Pairs with the release above. libomp's own locks carry that on to the thread that runs the stub. */
        if (held == chain + 1 && __atomic_load_n(&work->function, __ATOMIC_ACQUIRE) == function)
            return (uintptr_t)openmp_stubs + index * OPENMP_STUB_BYTES;
    }
    if (chain && process->armed)
        arena_count_loss(process, ARENA_LOST_INHERITANCES);
    return function;
}

/* __kmpc_fork_call(place, variable count, function, ...). A worker may have borrowed regions that this team
 * is outside of, so even the empty chain needs a stub. */
void openmp_start_team(struct process *process, struct thread *thread, struct saved_registers *registers)
{
    uint32_t chain = chain_of_thread(process, thread, thread->control.depth);

    registers->arguments[2] = (long)stub_for(process, (uintptr_t)registers->arguments[2],
                                             TEAM_PARAMETERS + (uint32_t)registers->arguments[1], chain);
}

/* __kmpc_omp_task_alloc(place, thread, flags, size, size of shared variables, function). A task from outside
 * all regions needs a stub too, since a thread may run it while it waits inside one. */
void openmp_make_task(struct process *process, struct thread *thread, struct saved_registers *registers)
{
    uint32_t chain = chain_of_thread(process, thread, thread->control.depth);

    if (process->has_markers)
        registers->sixth_argument =
            (long)stub_for(process, (uintptr_t)registers->sixth_argument, TASK_PARAMETERS, chain);
}

/* A thread that is in the same regions already stays in its own sets, where its time counts too. */
uint64_t openmp_region_for(const struct openmp_work *work)
{
    struct process *process = this_process();
    struct thread *thread = home_thread(false);
    uint32_t chain = work->chain_plus_one - 1;

    if (thread && thread->knows_inheritance && !thread->busy &&
        (thread->control.depth || !thread->inheritance) &&
        chain_of_thread(process, thread, thread->control.depth) == chain)
        return REGION_NONE;
    return region_of_chain(chain);
}
