/*
 * Stands in for interpose.c in the runtime that other compilers link. Linkers take an archive's member for
 * any symbol that it defines, so a library that calls syscall() would get the executable's part too.
 */
#include "process.h"

void interpose_start(struct process *process)
{
    process->sees_filters = false;
}
