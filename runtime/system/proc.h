/* Reads numbers from /proc. It takes only openat, read and close, which the dynamic loader needs too. */
#pragma once

#include "system/linkage.h"

#include <stdint.h>

/* The number after `key` in the file, or 0. */
uint64_t proc_number(const char *path, const char *key) RUNTIME_PRIVATE(proc_number);
/* The number of seccomp filters that this thread runs under, or 0 if that cannot be read. */
uint64_t proc_filter_count(void) RUNTIME_PRIVATE(proc_filter_count);

#define CLOCK_TICKS_PER_SECOND 100
/* In clock ticks since the boot, or UINT64_MAX. `folder` is /proc/self/task, and `name` an entry of it. */
uint64_t proc_thread_start_time(long folder, const char *name) RUNTIME_PRIVATE(proc_thread_start_time);
