/*
 * What this machine lets dbmbpf do, found by trying and never by a version. `doctor` prints this table, and
 * `record` quotes it in its errors.
 */
#pragma once

#include "base/error.h"

enum capability_id {
    CAPABILITY_PROCESSOR,
    CAPABILITY_PTRACE,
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
    bool probe_needs_privileges; /* without them, a refusal says nothing about the machine */
    /* Its error gives only the cause, and no remedy. */
    bool (*probe)(GError **error);
};

extern const struct capability capabilities[CAPABILITY_COUNT];

/* The error says what is lacking, why, and how to get it. */
bool capability_require(enum capability_id id, GError **error);
