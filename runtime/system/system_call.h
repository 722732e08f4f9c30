/*
 * System calls without the C library.
 *
 * The runtime runs in signal handlers, and between instructions that expect every register to survive. The C
 * library would change errno, and may use vector registers or bind symbols lazily, so as a rule only
 * constructors and destructors call it.
 *
 * A seccomp filter may kill the process for any call: see calls/sandbox.h. So a call that is new to the
 * runtime must also be added to the lists in layout/seccomp.h.
 */
#pragma once

#include "arch/arch.h"

#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

#define SHORT_NAP_NS 50000
#define LONG_NAP_NS 20000000

#define SYSTEM_CALL_PADDED(name, a, b, c, d, e, f, ...)                                                      \
    arch_system_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* Takes the call's name and its arguments. Returns -errno on failure. */
#define SYSTEM_CALL(...) SYSTEM_CALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Returns NULL on failure. */
static inline void *system_map(uintptr_t address, uint64_t size, int protection, int flags, long file)
{
    long result = SYSTEM_CALL(mmap, address, size, protection, flags, file, 0);

    return result < 0 ? NULL : (void *)result;
}

/* Maps zeros at `address` if that is free, or with 0 anywhere. Returns NULL on failure. */
static inline void *system_map_private(uintptr_t address, uint64_t size)
{
    return system_map(address, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED_NOREPLACE : 0), -1);
}

/* Puts a private page of zeros in the place of whatever is there. */
static inline void system_clear_page(uintptr_t address)
{
    system_map(address, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
}

/* The soft limit. */
static inline uint64_t system_limit(int resource)
{
    struct rlimit limit = {0};

    SYSTEM_CALL(prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur;
}

static inline void system_block_signals(uint64_t *mask_before)
{
    const uint64_t all = ~0UL;

    SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, &all, mask_before, sizeof all);
}

static inline void system_restore_signals(const uint64_t *mask_before)
{
    SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, mask_before, NULL, sizeof *mask_before);
}

/* One round of a wait for another thread or for the collector. */
static inline void system_pause(bool may_call_kernel)
{
    static const struct timespec nap = {.tv_nsec = SHORT_NAP_NS};

    if (may_call_kernel)
        SYSTEM_CALL(nanosleep, &nap);
    else
        arch_spin_hint();
}

/* For a wait that many threads may be in at once. After some rounds it sleeps longer, or their wake-ups would
 * take the processors from whoever they wait for. */
static inline void system_back_off(unsigned round)
{
    const unsigned short_rounds = 32;
    const struct timespec nap = {.tv_nsec = round < short_rounds ? SHORT_NAP_NS : LONG_NAP_NS / 4};

    SYSTEM_CALL(nanosleep, &nap);
}

/* Sleeps through the call that a filter is least likely to forbid a program with many threads. */
static inline void system_nap_in_futex(void)
{
    static const uint32_t never_changes;
    static const struct timespec nap = {.tv_nsec = LONG_NAP_NS};

    SYSTEM_CALL(futex, &never_changes, FUTEX_WAIT_PRIVATE, 0, &nap);
}
