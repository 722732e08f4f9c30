/*
 * Finds the instructions, blocks and edges of a new fragment.
 *
 * Nobody can tell in general which bytes are code, or where an indirect jump leads. So every guess here must
 * be harmless if it is wrong. Bytes that are wrongly taken for code give blocks that never run. Code that is
 * missed is translated when a program gets there.
 */
#pragma once

#include "translate/twin.h"

#define NO_ENTRY ENTRY_KIND_COUNT

struct graph_block {
    struct twin_block stored;
    uint32_t first_step;
    uint32_t step_count;
    enum twin_entry_kind entry; /* the code that its `arrival` starts with, or NO_ENTRY */
    /* counter_plan.h sets these, for the counters of the block itself and of its edges: */
    struct counter_room own_room;
    struct counter_room start_room; /* at its first instruction */
    struct counter_room fall_room;
    struct counter_room taken_room;
    float frequency; /* frequencies.h guesses these two */
    float chance_of_taking;
    uint32_t offset; /* of its code, once that is written */
};

typedef struct graph {
    struct address_range function;
    GArray *steps;  /* in the order of their addresses, and without overlap */
    GArray *blocks; /* likewise */
    uint32_t root;  /* the block at which the fragment was entered */
    uint32_t counter_count;
} Graph;

/* `root` must be an instruction that can be translated, and is in no fragment yet. */
struct graph graph_find(struct twin *twin, uint32_t root, enum twin_entry_kind entry);
void graph_clear(struct graph *graph);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Graph, graph_clear)

static inline struct graph_block *graph_block(const struct graph *graph, uint32_t index)
{
    return &g_array_index(graph->blocks, struct graph_block, index);
}

static inline const struct step *graph_step(const struct graph *graph, const struct graph_block *block,
                                            uint32_t index)
{
    return &g_array_index(graph->steps, struct step, block->first_step + index);
}

static inline const struct step *graph_last_step(const struct graph *graph, const struct graph_block *block)
{
    return graph_step(graph, block, block->step_count - 1);
}

/* Where the block goes on unless it takes a branch, which after a call is where that returns to. */
static inline uint32_t graph_next_block(const struct graph *graph, uint32_t index)
{
    const struct graph_block *block = graph_block(graph, index);
    bool comes_back = step_may_come_back(graph_last_step(graph, block)) && index + 1 < graph->blocks->len &&
                      block[1].stored.start == block->stored.end;

    return comes_back ? index + 1 : block->stored.fall.target;
}
