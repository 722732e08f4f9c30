/* What an executable needs only if another compiler links it. It comes along with home_executable.c. */
#include "process.h"

/* For resolvers.c. It is assembly, since C would read the thread pointer to find this. */
__attribute__((visibility("hidden"))) int64_t find_gates_offset(void) RUNTIME_PRIVATE(find_gates_offset);

int64_t find_gates_offset(void)
{
    int64_t offset;

    __asm__("mov $" SYMBOL_NAME(SYMBOL_THREAD_GATES) "@tpoff, %0" : "=r"(offset));
    return offset;
}

/*
 * Stands in for interpose.c. Linkers take an archive's member for any symbol that it defines, so with that
 * file a library that calls syscall() would get the executable's part too.
 */
void interpose_start(struct process *process)
{
    process->sees_filters = false;
}
