/* A process has new counters each time that it loads a module, and a recording holds their sum. */
#pragma once

#include "collect/modules/module_file.h"
#include "layout/arena.h"

/* Every load of one module. */
struct loads {
    uint32_t module; /* its number in the recording */
    size_t counters;
    GArray *offsets; /* from the start of a slot */
};

/* An array of struct loads. */
GArray *loads_new(void);
/* False if what the arena says about the load is at odds with the file. */
bool loads_add(GArray *modules, uint32_t number, const struct module_file *file, struct arena_module load);

#define COUNTERS_AT_ONCE 2048

/* What was last read of one slot. Hundreds of small libraries may share a page, or a hole. */
struct counter_window {
    int arena;
    uint64_t slot_offset;
    /* Offsets in the arena. There is a hole up to `data`, and then `counters`. */
    uint64_t start;
    uint64_t data;
    uint64_t end;
    bool has_moved; /* in the last loads_read(), which otherwise took next to no time */
    __u64 counters[COUNTERS_AT_ONCE];
};

void counter_window_start(struct counter_window *window, int arena, uint64_t slot_offset);
/*
 * One set's counters, as recording/sparse.h encodes them, or NULL if all are 0. It skips the arena's holes,
 * so a set costs in proportion to the code that ran in it, however large the module is.
 */
GBytes *loads_read(const struct loads *loads, struct counter_window *window);
