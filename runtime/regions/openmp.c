#include "regions/openmp.h"

#include "layout/arena.h"
#include "layout/region.h"
#include "regions/chains.h"
#include "regions/inheritance.h"
#include "state/arena_access.h"
#include "state/this_thread.h"

#define TASK_PARAMETERS 2
/* A team's function has these before the variables that it shares. */
#define TEAM_PARAMETERS 2

_Static_assert(sizeof(struct openmp_work) == OPENMP_STUB_BYTES &&
                   offsetof(struct openmp_work, parameter_count) == WORK_PARAMETER_COUNT,
               "asm_offsets.h is out of date");

/* A hash table, which threads add to without the lock. */
struct openmp_work openmp_works[OPENMP_STUBS];
extern const char openmp_stubs[] RUNTIME_PRIVATE(openmp_stubs);

/* Returns the function itself if no stub is left. */
static uintptr_t stub_for(const struct runtime_process *process, uintptr_t function, uint32_t parameters,
                          uint32_t chain)
{
    for (uint64_t step = 0; step < OPENMP_STUBS; step++) {
        uint64_t index = (function / 16 + chain + step) % OPENMP_STUBS;
        struct openmp_work *work = &openmp_works[index];
        /* The chain only claims the entry, and orders nothing. The function publishes it. */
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

/* Before __kmpc_fork_call(place, variable count, function, ...). A worker may have inherited regions that
 * this team is outside of, so even the empty chain needs a stub. */
void openmp_start_team(struct runtime_process *process, struct runtime_thread *thread,
                       struct saved_registers *registers)
{
    uint32_t chain = inheritance_chain_of_thread(process, thread, thread->control.depth);
    uint32_t variables = (uint32_t)*arch_saved_argument(registers, 1);
    long *function = arch_saved_argument(registers, 2);

    *function = (long)stub_for(process, (uintptr_t)*function, TEAM_PARAMETERS + variables, chain);
}

/* Before __kmpc_omp_task_alloc(place, thread, flags, size, size of shared variables, function). A task from
 * outside all regions needs a stub too, since a thread may run it while it waits inside one. */
void openmp_make_task(struct runtime_process *process, struct runtime_thread *thread,
                      struct saved_registers *registers)
{
    uint32_t chain = inheritance_chain_of_thread(process, thread, thread->control.depth);
    long *function = arch_saved_argument(registers, 5);

    if (process->has_markers)
        *function = (long)stub_for(process, (uintptr_t)*function, TASK_PARAMETERS, chain);
}

/* A thread that is in the same regions already stays in its own sets, where its time counts as the regions'
 * time. */
uint64_t openmp_region_for(const struct openmp_work *work)
{
    struct runtime_process *process = this_process();
    struct runtime_thread *thread = this_thread();
    uint32_t chain = work->chain_plus_one - 1;

    if (thread && thread->knows_inheritance && !thread->busy &&
        (thread->control.depth || !thread->inheritance) &&
        inheritance_chain_of_thread(process, thread, thread->control.depth) == chain)
        return REGION_NONE;
    return region_of_chain(chain);
}
