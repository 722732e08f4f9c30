/* An arena that a test fills by hand, in place of a process's runtime. */
#pragma once

#include "collect/arena/arena_file.h"
#include "fixture.h"

#include <sys/mman.h>

#define FAKE_SESSION 7
/* A slot holds the largest thing that a test puts there, a ring of traces. */
#define FAKE_STRIDE (UINT64_C(16) << 20)

/* Writes to a field of struct arena, such as `header.session` or `threads[1]`. The rest is its initialiser.
 */
#define ARENA_SET(fd, field, ...)                                                                            \
    arena_write(fd, offsetof(struct arena, field), &(__typeof__(((struct arena *)0)->field)){__VA_ARGS__},   \
                sizeof(((struct arena *)0)->field))

/* Its process has taken up FAKE_SESSION, and has no modules, threads or sets yet. */
static inline int fake_arena_new(void)
{
    int arena = memfd_create(ARENA_MEMFD_NAME, MFD_CLOEXEC);

    assert_int_equal(ftruncate(arena, (off_t)arena_slot_offset(FAKE_STRIDE, 8)), 0);
    ARENA_SET(arena, header, .magic = ARENA_MAGIC, .version = LAYOUT_VERSION, .session = FAKE_SESSION,
              .stride = FAKE_STRIDE);
    return arena;
}

/* These two are for one 64-bit word, at an offset from the start of a slot. */
static inline void fake_arena_put(int arena, uint32_t slot, uint64_t offset, uint64_t word)
{
    arena_write(arena, arena_slot_offset(FAKE_STRIDE, slot) + offset, &word, sizeof(word));
}

static inline uint64_t fake_arena_get(int arena, uint32_t slot, uint64_t offset)
{
    uint64_t word;

    arena_read(arena, arena_slot_offset(FAKE_STRIDE, slot) + offset, &word, sizeof(word));
    return word;
}
