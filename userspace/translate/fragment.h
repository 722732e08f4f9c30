/* Writes a fragment's code, and adds it to a twin's tables. */
#pragma once

#include "translate/graph.h"

/* A direct jump or call out of the fragment, whose target is yet to be set. */
struct fragment_exit {
    struct jump_site site;
    enum twin_entry_kind kind;
    int64_t address;
};

/* The graph must have its counter plan. Appends a struct fragment_exit to `exits` for each such transfer. */
void fragment_write(struct twin *twin, struct graph *graph, GArray *exits);
