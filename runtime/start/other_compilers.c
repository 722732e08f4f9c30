#include "start/other_compilers.h"

#include "arch/arch.h"
#include "start/interpose.h"
#include "state/process.h"

int64_t find_gates_offset(void)
{
    return arch_thread_gates_offset();
}

/* Stands in for interpose.c, and makes the linker take this file along with executable.c. Linkers take a file
 * from an archive for any symbol that it defines. So if the archive defined syscall(), a library that calls
 * it would get the executable's part too. */
void interpose_start(struct runtime_process *process)
{
    process->sees_filters = false;
}
