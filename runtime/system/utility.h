/* Small helpers for numbers, memory and text, in place of the C library's. */
#pragma once

#include <stddef.h>
#include <stdint.h>

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

/* Fibonacci hashing, to 32 bits. */
static inline uint64_t hash_address(uintptr_t address)
{
    return address * 0x9e3779b97f4a7c15 >> 32;
}

/* The stores are volatile, so that the compiler does not make a call of memset() of them. */
static inline void zero_bytes(void *memory, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((volatile char *)memory)[i] = 0;
}

/* The rest of `text`, or NULL if it does not start with `prefix`. */
static inline const char *text_after(const char *text, const char *prefix)
{
    while (*prefix && *prefix == *text)
        prefix++, text++;
    return *prefix ? NULL : text;
}

/* The decimal number at the start of the text, or 0. */
static inline uint64_t text_to_number(const char *digits)
{
    uint64_t number = 0;

    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): a system call may have set them */
    for (; *digits >= '0' && *digits <= '9'; digits++)
        number = number * 10 + (uint64_t)(*digits - '0');
    return number;
}

static inline const char *path_last_part(const char *path)
{
    const char *part = path;

    while (*path)
        part = *path++ == '/' ? path : part;
    return part;
}
