/* System calls without libc, which would change errno and may use vector registers or bind symbols lazily. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

#define PAGE_BYTES 4096UL

static inline long system_call6(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    long result;

    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return result;
}

#define SYSTEM_CALL_PADDED(name, a, b, c, d, e, f, ...)                                                      \
    system_call6(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
/* Returns -errno on failure. */
#define SYSTEM_CALL(...) SYSTEM_CALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

/* Returns NULL on failure. */
static inline void *system_map(uintptr_t address, uint64_t size, int protection, int flags, long file)
{
    long result = SYSTEM_CALL(mmap, address, size, protection, flags, file, 0);

    return result < 0 ? NULL : (void *)result;
}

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

static inline uint64_t system_limit(int resource)
{
    struct rlimit limit = {0};

    SYSTEM_CALL(prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur;
}

/* A short wait, for another thread or for the collector. */
static inline void system_pause(bool may_call)
{
    static const struct timespec nap = {.tv_nsec = 50000};

    if (may_call)
        SYSTEM_CALL(nanosleep, &nap);
    else
        __builtin_ia32_pause();
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* The rest of `text`, or NULL if it does not start with `prefix`. */
static inline const char *text_after(const char *text, const char *prefix)
{
    while (*prefix && *prefix == *text)
        prefix++, text++;
    return *prefix ? NULL : text;
}

static inline uint64_t text_to_number(const char *digits)
{
    uint64_t number = 0;

    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a system call may have set them */
    for (; *digits >= '0' && *digits <= '9'; digits++)
        number = number * 10 + (uint64_t)(*digits - '0');
    return number;
}
