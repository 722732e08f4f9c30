/*
 * An OpenMP team or task counts towards the regions in which it was made, whichever thread runs it, and
 * whenever.
 *
 * libomp's worker threads are started once and then serve every team, so they cannot inherit those regions.
 * All that libomp hands a worker is the address of the function to run. So the runtime gives libomp one of
 * its stubs instead (openmp_stubs.S), each of which stands for one function and one chain of regions. The
 * stub opens the chain as if it were a region, calls the function, and closes the chain again.
 */
#pragma once

#include "arch/arch.h"
#include "arch/asm_offsets.h"
#include "state/process.h"
#include "state/thread.h"
#include "system/linkage.h"

/* These come before a call of libomp, and replace the function among its arguments with a stub. */
void openmp_start_team(struct runtime_process *process, struct runtime_thread *thread,
                       struct saved_registers *registers) RUNTIME_PRIVATE(openmp_start_team);
void openmp_make_task(struct runtime_process *process, struct runtime_thread *thread,
                      struct saved_registers *registers) RUNTIME_PRIVATE(openmp_make_task);

/* What a stub stands for. It never changes once it has its function, since a task may run at any later
 * time. */
struct openmp_work {
    uintptr_t function;
    uint32_t parameter_count;
    uint32_t chain_plus_one; /* 0 while the entry is free */
};

/* These two are for the stubs. The function returns what a stub is to open, or REGION_NONE. */
extern struct openmp_work openmp_works[OPENMP_STUBS] RUNTIME_PRIVATE(openmp_works);
uint64_t openmp_region_for(const struct openmp_work *work) RUNTIME_PRIVATE(openmp_region_for);
