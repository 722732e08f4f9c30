/*
 * Reads the counters that one set has for one module.
 *
 * A process may have loaded the same build more than once, and then has counters for each load. A recording
 * holds their sum. Most counters are zero and lie in holes of the arena, so only the parts with data are
 * read.
 */
#pragma once

#include "collect/modules/module_file.h"
#include "layout/arena.h"

/* Every load of one module. */
struct module_loads {
    uint32_t module; /* its number in the recording; or, if it is translated, the translator's */
    size_t counters; /* how many each load has */
    GArray *offsets; /* uint64_t: where each load's counters are, from the start of a slot */
};

/* Returns an empty array of struct module_loads. */
GArray *module_loads_new_array(void);
/*
 * Adds an entry of the arena's table. Returns false if its size is not `counters_size`, or its size or offset
 * is out of bounds.
 */
bool module_loads_add(GArray *modules, uint32_t number, uint64_t counters_size, struct arena_module load);

#define COUNTERS_AT_ONCE 2048

/*
 * A cache of the part of one slot that was last read. Hundreds of small libraries may share one page or one
 * hole, and would otherwise each cost system calls.
 */
struct counter_window {
    int arena;
    uint64_t slot_offset;
    /*
     * Offsets in the arena. There is a hole from `start` to `data`, and `counters` has the rest up to `end`.
     */
    uint64_t start;
    uint64_t data;
    uint64_t end;
    bool has_moved; /* the last module_loads_read() made a system call, and so may have taken time */
    __u64 counters[COUNTERS_AT_ONCE];
};

void counter_window_start(struct counter_window *window, int arena, uint64_t slot_offset);
/*
 * Returns the counters of the window's slot, encoded as in recording/sparse.h, or NULL if all are 0. Its cost
 * goes by how much of the module has run in the set, however large the module is.
 */
GBytes *module_loads_read(const struct module_loads *loads, struct counter_window *window);
