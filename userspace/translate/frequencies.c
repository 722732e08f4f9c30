#include "translate/frequencies.h"

#define LOOP_ITERATIONS 8.0F
/* Compilers lay out the path that they expect as a straight line, and move what they think rare far away. */
#define TAKEN_NEARBY 0.25F
#define TAKEN_FAR 0.1F
#define TAKEN_BACK 0.4F
#define TAKEN_OUT_OF_FUNCTION 0.02F
#define NEARBY_BYTES 48
#define LEAST_FREQUENCY 0.001F
#define MOST_FREQUENCY 1e6F

struct block_visit {
    uint32_t rank; /* in the order in which the search leaves the blocks, from 1; or 0 */
    uint8_t edges_tried;
    bool is_found;
    bool starts_loop;
};

/* A depth-first search. Only an edge that closes a loop leads to a block of the same or a higher rank. */
static void search_from(const struct graph *graph, uint32_t root, struct block_visit *visits, GArray *order,
                        GArray *path)
{
    visits[root].is_found = true;
    g_array_append_val(path, root);
    while (path->len) {
        uint32_t index = g_array_index(path, uint32_t, path->len - 1);
        uint8_t tried = visits[index].edges_tried++;
        uint32_t next =
            tried ? graph_block(graph, index)->stored.taken.target : graph_next_block(graph, index);

        if (tried == 2) {
            visits[index].rank = g_array_append_val(order, index)->len;
            g_array_set_size(path, path->len - 1);
        } else if (edge_has_block(next) && visits[next].is_found) {
            visits[next].starts_loop |= !visits[next].rank;
        } else if (edge_has_block(next)) {
            visits[next].is_found = true;
            g_array_append_val(path, next);
        }
    }
}

static bool closes_loop(const struct block_visit *visits, uint32_t from, uint32_t to)
{
    return edge_has_block(to) && visits[to].rank >= visits[from].rank;
}

static float chance_of_taking(const struct graph *graph, const struct block_visit *visits, uint32_t index)
{
    const struct twin_block *block = &graph_block(graph, index)->stored;

    if (block->taken.target == EDGE_ABSENT || block->fall.target == EDGE_ABSENT)
        return block->taken.target != EDGE_ABSENT;
    if (block->taken.target == EDGE_LEAVES)
        return TAKEN_OUT_OF_FUNCTION;
    if (closes_loop(visits, index, block->fall.target))
        return 1 / LOOP_ITERATIONS;
    if (block->taken.target <= index)
        return closes_loop(visits, index, block->taken.target) ? 1 - 1 / LOOP_ITERATIONS : TAKEN_BACK;
    return graph_block(graph, block->taken.target)->stored.start - block->end < NEARBY_BYTES ? TAKEN_NEARBY
                                                                                             : TAKEN_FAR;
}

static void pass_on(struct graph *graph, const struct block_visit *visits, uint32_t from, uint32_t to,
                    float chance)
{
    if (edge_has_block(to) && !closes_loop(visits, from, to))
        graph_block(graph, to)->frequency += graph_block(graph, from)->frequency * chance;
}

void frequencies_guess(struct graph *graph)
{
    g_autofree struct block_visit *visits = g_new0(struct block_visit, graph->blocks->len);
    g_autoptr(GArray) order = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), graph->blocks->len);
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(uint32_t));

    graph_block(graph, graph->root)->frequency = 1;
    search_from(graph, graph->root, visits, order, path);
    for (guint i = 0; i < graph->blocks->len; i++) {
        if (graph_block(graph, i)->entry == ENTRY_JUMP && !visits[i].is_found) {
            graph_block(graph, i)->frequency = 1;
            search_from(graph, i, visits, order, path);
        }
    }
    for (guint i = order->len; i-- > 0;) {
        uint32_t index = g_array_index(order, uint32_t, i);
        struct graph_block *block = graph_block(graph, index);

        block->chance_of_taking = chance_of_taking(graph, visits, index);
        block->frequency = CLAMP(block->frequency * (visits[index].starts_loop ? LOOP_ITERATIONS : 1),
                                 LEAST_FREQUENCY, MOST_FREQUENCY);
        pass_on(graph, visits, index, block->stored.taken.target, block->chance_of_taking);
        pass_on(graph, visits, index, graph_next_block(graph, index), 1 - block->chance_of_taking);
    }
}
