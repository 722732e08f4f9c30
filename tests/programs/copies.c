/* Every way of reaching memcpy, memmove and memset. */
#include "common.h"
#include <string.h>

static struct page {
    char bytes[4096];
} source, destination;

NOINLINE void copy(size_t length)
{
    memcpy(&destination, &source, length);
    escape(&destination);
}

NOINLINE void move(size_t length)
{
    memmove(destination.bytes + 1, destination.bytes, length);
    escape(&destination);
}

NOINLINE void fill(size_t length)
{
    memset(&source, 1, length);
    escape(&source);
}

/* These three end in a tail call, the last in a conditional one at -Os. */
NOINLINE void *copy_last(void *to, const void *from, size_t length)
{
    return memcpy(to, from, length);
}

NOINLINE void *fill_last(void *to, size_t length)
{
    return memset(to, 2, length);
}

NOINLINE void copy_if_long(void *to, const void *from, size_t length)
{
    if (length >= 1500)
        memcpy(to, from, length);
}

NOINLINE void copy_checked(size_t length)
{
    escape(__builtin___memcpy_chk(&destination, &source, length, sizeof destination));
}

NOINLINE void move_checked(size_t length)
{
    escape(__builtin___memmove_chk(destination.bytes + 1, destination.bytes, length, sizeof destination - 1));
}

NOINLINE void fill_checked(size_t length)
{
    escape(__builtin___memset_chk(&destination, 3, length, sizeof destination));
}

/* With -fno-plt, the function's address is kept in a register here. */
NOINLINE void copy_in_loop(void *to, const void *from, size_t length)
{
    for (long i = 0; i < opaque(3); i++) {
        memcpy(to, from, length);
        escape(to);
    }
}

/* The compiler makes this call. */
NOINLINE void assign(struct page *to, const struct page *from)
{
    *to = *from;
}

int main(void)
{
    for (size_t length = 0; length < 3000; length += opaque(30)) {
        fill(length);
        copy(length);
        move(length);
        escape(copy_last(&destination, &source, length));
        escape(fill_last(&destination, length));
        copy_if_long(&destination, &source, length);
        copy_checked(length);
        move_checked(length);
        fill_checked(length);
        copy_in_loop(&destination, &source, length);
        assign(&destination, &source);
    }
    return 0;
}
