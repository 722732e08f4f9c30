/* The kernel's IDs of threads. */
#pragma once

#include "system/linkage.h"

#include <stdbool.h>
#include <stdint.h>

/* This thread's ID as glibc has noted it, without a system call. A vfork child gets its parent's. */
uint32_t thread_id_from_glibc(void) RUNTIME_PRIVATE(thread_id_from_glibc);
/* Takes two system calls. */
bool thread_id_is_alive(uint32_t tid) RUNTIME_PRIVATE(thread_id_is_alive);
