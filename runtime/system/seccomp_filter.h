/* Tells whether a seccomp filter that the program is about to install allows the runtime's system calls. */
#pragma once

#include "system/linkage.h"

#include <linux/filter.h>
#include <stdbool.h>

bool filter_allows_counting(const struct sock_fprog *filter, bool is_launched)
    RUNTIME_PRIVATE(filter_allows_counting);
/* Whether it allows the further calls that lifecycle/release.c makes. */
bool filter_allows_release(const struct sock_fprog *filter) RUNTIME_PRIVATE(filter_allows_release);
