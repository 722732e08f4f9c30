/*
 * A block is two vertices, its entry and its exit, joined by an arc of its own; one more vertex stands for
 * everything outside the function. What flows into a vertex flows out of it. The arcs without a counter
 * form a forest, so at a leaf one arc carries whatever the others leave over, and can then be taken away.
 *
 * The order of that peeling depends only on the graph, so it is found once. Sums wrap, and are read as
 * signed: counters that were read at different instants need not agree.
 */
#include "analysis/flow.h"

/* What an arc's flow means, unless it is a block's number. */
#define ROLE_EDGE UINT32_MAX
#define ROLE_CALLS (UINT32_MAX - 1)
#define ROLE_SIGNED (UINT32_MAX - 2)

/* In place of a slot, once the order is known. */
#define LEAF_IS_SOURCE UINT32_MAX
#define LEAF_IS_TARGET (UINT32_MAX - 1)

struct arc {
    uint32_t from;
    uint32_t to;
    uint32_t slot;
    uint32_t role;
};

struct flow {
    uint32_t vertex_count;
    uint32_t arc_count;
    struct arc arcs[]; /* the counted ones, and then the others as they are peeled */
};

/* With one uncounted arc left, the exclusive or of their numbers is that arc. */
struct vertex {
    uint32_t degree;
    uint32_t arcs;
};

static struct arc arc_of_edge(const struct edge *edge, uint32_t block, uint32_t outside)
{
    switch (edge->kind) {
    case NOTE_EDGE_FALL:
    case NOTE_EDGE_TAKEN:
        return (struct arc){2 * block + 1, 2 * edge->target, edge->slot, ROLE_EDGE};
    case NOTE_EDGE_EXIT:
        return (struct arc){2 * block + 1, outside, edge->slot, ROLE_EDGE};
    case NOTE_EDGE_CALLED:
        return (struct arc){outside, 2 * block, edge->slot, ROLE_CALLS};
    case NOTE_EDGE_CROSS:
        return (struct arc){outside, 2 * block, edge->slot, ROLE_SIGNED};
    default:
        return (struct arc){outside, 2 * block, edge->slot, ROLE_EDGE};
    }
}

static GArray *list_arcs(const struct notes *notes, const struct function *function)
{
    GArray *arcs = g_array_sized_new(FALSE, FALSE, sizeof(struct arc), 3 * function->block_count);

    for (uint32_t i = 0; i < function->block_count; i++) {
        const struct block *block = &notes->blocks[function->first_block + i];
        struct arc arc = {2 * i, 2 * i + 1, block->slot, i};

        g_array_append_val(arcs, arc);
        for (uint32_t j = 0; j < block->edge_count; j++) {
            arc = arc_of_edge(&notes->edges[block->first_edge + j], i, 2 * function->block_count);
            g_array_append_val(arcs, arc);
        }
    }
    return arcs;
}

static void link_arc(struct vertex *vertices, const struct arc *arc, uint32_t number, int change)
{
    vertices[arc->from].degree += (uint32_t)change;
    vertices[arc->from].arcs ^= number;
    vertices[arc->to].degree += (uint32_t)change;
    vertices[arc->to].arcs ^= number;
}

/* The outside, which is the last vertex, is never peeled. */
static void peel_from(struct flow *flow, const GArray *arcs, struct vertex *vertices, uint32_t leaf)
{
    while (leaf != flow->vertex_count - 1 && vertices[leaf].degree == 1) {
        uint32_t number = vertices[leaf].arcs;
        struct arc arc = g_array_index(arcs, struct arc, number);

        link_arc(vertices, &arc, number, -1);
        arc.slot = leaf == arc.from ? LEAF_IS_SOURCE : LEAF_IS_TARGET;
        flow->arcs[flow->arc_count++] = arc;
        leaf = leaf == arc.from ? arc.to : arc.from;
    }
}

struct flow *flow_new(const struct notes *notes, const struct function *function, GError **error)
{
    g_autoptr(GArray) arcs = list_arcs(notes, function);
    g_autoptr(Flow) flow = g_malloc(sizeof(struct flow) + arcs->len * sizeof(struct arc));

    flow->vertex_count = 2 * function->block_count + 1;
    flow->arc_count = 0;

    g_autofree struct vertex *vertices = g_new0(struct vertex, flow->vertex_count);
    for (uint32_t i = 0; i < arcs->len; i++) {
        const struct arc *arc = &g_array_index(arcs, struct arc, i);

        if (arc->slot == NO_SLOT)
            link_arc(vertices, arc, i, 1);
        else
            flow->arcs[flow->arc_count++] = *arc;
    }
    for (uint32_t i = 0; i < flow->vertex_count; i++)
        peel_from(flow, arcs, vertices, i);
    if (flow->arc_count == arcs->len)
        return g_steal_pointer(&flow);
    fail(error, DBMBPF_ERROR_DAMAGED, "the note of %s is damaged: a cycle of its blocks has no counter",
         function->name);
    return NULL;
}

void flow_free(struct flow *flow)
{
    g_free(flow);
}

size_t flow_scratch_size(const struct flow *flow)
{
    return flow->vertex_count;
}

struct flow_result flow_solve(const struct flow *flow, const uint64_t *slots, uint64_t *scratch,
                              uint64_t *executions)
{
    struct flow_result result = {0};
    uint64_t *surplus = scratch; /* what has flowed into a vertex and not yet out */

    for (uint32_t i = 0; i < flow->vertex_count; i++)
        surplus[i] = 0;
    for (uint32_t i = 0; i < flow->arc_count; i++) {
        struct arc arc = flow->arcs[i];
        uint64_t value = arc.slot == LEAF_IS_SOURCE   ? surplus[arc.from]
                         : arc.slot == LEAF_IS_TARGET ? -surplus[arc.to]
                                                      : slots[arc.slot];

        surplus[arc.from] -= value;
        surplus[arc.to] += value;
        if ((int64_t)value < 0)
            result.cut_off = MAX(result.cut_off, arc.role == ROLE_SIGNED ? 0 : -value);
        else if (arc.role < ROLE_SIGNED)
            executions[arc.role] += value;
        else if (arc.role == ROLE_CALLS)
            result.calls += value;
    }
    /* Where the forest has several trees, the counters between them can disagree. */
    for (uint32_t i = 0; i < flow->vertex_count; i++) {
        if ((int64_t)surplus[i] > 0)
            result.cut_off = MAX(result.cut_off, surplus[i]);
    }
    return result;
}
