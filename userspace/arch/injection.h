/*
 * Makes a process that ptrace has stopped at the end of an exec start in the dispatcher
 * (layout/translation.h).
 *
 * The tracer may be killed at any moment. So all but the last step only write to bytes that the program never
 * reads, and the last sets all registers at once. From there the process needs no help: a few instructions
 * map the dispatcher's file, or else close it and start the program.
 */
#pragma once

#include "base/error.h"
#include "base/range.h"

#include <sys/types.h>

struct injection {
    struct address_range vdso; /* the unused end of this gets the instructions */
    int file;                  /* the process's descriptor of the dispatcher */
    uint64_t size;             /* of that, with its variables */
    uint64_t entry;
    const char *variable; /* LAUNCH_VARIABLE=..., which goes below the stack pointer */
};

bool injection_make(pid_t tid, const struct injection *injection, GError **error);
