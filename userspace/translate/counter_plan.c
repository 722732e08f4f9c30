#include "translate/counter_plan.h"

#include "base/number.h"
#include "translate/frequencies.h"

#include <math.h>

/* A counter on a taken branch needs a further jump. */
#define COST_OF_JUMP 1.5F

/* Vertices are numbered as in analysis/counts/flow.c. */
struct planned_arc {
    uint32_t from;
    uint32_t to;
    float cost; /* INFINITY if it cannot be counted */
    uint32_t *counter;
};

/* Goes backwards through a block, and keeps the cheapest place for its counter. */
static void find_rooms(const struct twin *twin, const struct graph *graph, struct graph_block *block)
{
    const struct step *last = graph_last_step(graph, block);
    bool goes_on = last->kind == STEP_PLAIN || last->kind == STEP_JUMP || last->kind == STEP_CALL;
    struct counter_room room = {
        goes_on && twin_ignores_flags(twin, last->kind == STEP_PLAIN ? step_end(last) : last->target),
        STEP_NO_REGISTER};

    block->own_room = step_looks_up_target(last) ? (struct counter_room){.free_register = 0} : room;
    float cheapest = last->kind == STEP_PLAIN || step_looks_up_target(last)
                         ? twin_cost_of_counter(block->own_room)
                         : INFINITY;

    block->stored.counter_address = block->stored.end;
    for (uint32_t i = block->step_count; i-- > 0;) {
        const struct step *step = graph_step(graph, block, i);

        if (step->kind == STEP_PLAIN && step->flags != STEP_KEEPS_FLAGS)
            room.has_flags = step->flags == STEP_SETS_FLAGS;
        room.free_register = step->free_register;
        if (twin_cost_of_counter(room) <= cheapest) {
            cheapest = twin_cost_of_counter(room);
            block->own_room = room;
            block->stored.counter_address = step->address;
        }
    }
    block->start_room = room;
}

static struct counter_room room_after(const struct twin *twin, const struct graph *graph,
                                      struct twin_edge edge, int64_t address)
{
    return edge_has_block(edge.target)
               ? graph_block(graph, edge.target)->start_room
               : (struct counter_room){twin_ignores_flags(twin, address), STEP_NO_REGISTER};
}

static void add_arc(GArray *arcs, uint32_t from, uint32_t to, float cost, uint32_t *counter)
{
    struct planned_arc arc = {from, to, cost, counter};

    g_array_append_val(arcs, arc);
}

/* The only edge out of a block runs as often as the block does, so the block is counted in its place. */
static void add_arcs_of_block(const struct twin *twin, struct graph *graph, uint32_t index, GArray *arcs)
{
    struct graph_block *block = graph_block(graph, index);
    struct twin_block *stored = &block->stored;
    const struct step *last = graph_last_step(graph, block);
    uint32_t outside = 2 * graph->blocks->len;
    float taken = block->chance_of_taking;
    float fall_cost = INFINITY, taken_cost = INFINITY;

    if (last->kind == STEP_BRANCH) {
        block->fall_room = room_after(twin, graph, stored->fall, stored->end);
        block->taken_room = room_after(twin, graph, stored->taken, last->target);
        fall_cost = block->frequency * (1 - taken) * twin_cost_of_counter(block->fall_room);
        taken_cost = block->frequency * taken * (twin_cost_of_counter(block->taken_room) + COST_OF_JUMP);
    }
    if (stored->arrival != ARRIVES_NEVER)
        add_arc(arcs, outside, 2 * index, block->frequency * twin_cost_of_counter(block->start_room),
                &stored->arrival_counter);
    add_arc(arcs, 2 * index, 2 * index + 1, block->frequency * twin_cost_of_counter(block->own_room),
            &stored->counter);
    if (stored->fall.target != EDGE_ABSENT)
        add_arc(arcs, 2 * index + 1, edge_has_block(stored->fall.target) ? 2 * stored->fall.target : outside,
                fall_cost, &stored->fall.counter);
    if (stored->taken.target != EDGE_ABSENT)
        add_arc(arcs, 2 * index + 1,
                edge_has_block(stored->taken.target) ? 2 * stored->taken.target : outside, taken_cost,
                &stored->taken.counter);
}

static int compare_costs(const void *left, const void *right)
{
    return COMPARE(((const struct planned_arc *)right)->cost, ((const struct planned_arc *)left)->cost);
}

static uint32_t find_root(uint32_t *parents, uint32_t vertex)
{
    while (parents[vertex] != vertex)
        vertex = parents[vertex] = parents[parents[vertex]];
    return vertex;
}

/* Kruskal's algorithm. No vertex has two arcs of infinite cost going out, so those never close a cycle. */
static void count_outside_tree(struct graph *graph, GArray *arcs)
{
    uint32_t vertices = 2 * graph->blocks->len + 1;
    g_autofree uint32_t *parents = g_new(uint32_t, vertices);

    for (uint32_t i = 0; i < vertices; i++)
        parents[i] = i;
    g_array_sort(arcs, compare_costs);
    for (guint i = 0; i < arcs->len; i++) {
        const struct planned_arc *arc = &g_array_index(arcs, struct planned_arc, i);
        uint32_t from = find_root(parents, arc->from), to = find_root(parents, arc->to);

        if (from == to)
            *arc->counter = graph->counter_count++;
        parents[from] = to;
    }
}

void counter_plan_make(const struct twin *twin, struct graph *graph)
{
    g_autoptr(GArray) arcs =
        g_array_sized_new(FALSE, FALSE, sizeof(struct planned_arc), 3 * graph->blocks->len);

    for (guint i = 0; i < graph->blocks->len; i++)
        find_rooms(twin, graph, graph_block(graph, i));
    frequencies_guess(graph);
    for (guint i = 0; i < graph->blocks->len; i++)
        add_arcs_of_block(twin, graph, i, arcs);
    count_outside_tree(graph, arcs);
}
