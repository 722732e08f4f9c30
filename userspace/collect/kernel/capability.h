/* What this machine lets dbmbpf do, found by trying. `doctor` prints this table and `record` quotes it. */
#pragma once

#include "base/error.h"

enum capability_id {
    CAPABILITY_PROCESSOR,
    CAPABILITY_PRIVILEGES,
    CAPABILITY_BPF,
    CAPABILITY_KERNEL_READS,
    CAPABILITY_BTF,
    CAPABILITY_UPROBES,
    CAPABILITY_PERF_EVENTS,
    CAPABILITY_LIMITS,
    CAPABILITY_CGROUPS,
    CAPABILITY_PMU,
    CAPABILITY_DRIVERS,
    CAPABILITY_CLANG,
    CAPABILITY_COUNT,
};

struct capability {
    const char *name;
    const char *enables;
    const char *remedy;
    bool probe_needs_privileges;
    /* An error gives only the cause. */
    bool (*probe)(GError **error);
};

extern const struct capability capabilities[CAPABILITY_COUNT];

/* The error says what is lacking, why, and how to get it. */
bool capability_require(enum capability_id id, GError **error);
