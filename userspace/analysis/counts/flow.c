/*
 * A block is two vertices, its entry and its exit, joined by an arc of its own; one more vertex stands for
 * everything outside the function. What flows into a vertex flows out of it. The arcs without a counter
 * form a forest, so at a leaf one arc carries whatever the others leave over, and can then be taken away.
 *
 * That peeling is done once, on symbols. It leaves a short list of additions and subtractions, which is all
 * that each set of counters goes through. Sums wrap, and are read as signed: counters that were read at
 * different instants need not agree.
 */
#include "analysis/counts/flow.h"

#include <string.h>

/* What an arc's flow means, unless it is a block's number. */
#define ROLE_EDGE UINT32_MAX
#define ROLE_CALLS (UINT32_MAX - 1)
#define ROLE_SIGNED (UINT32_MAX - 2)

/* Gives the next value. */
struct step {
    uint32_t left;
    uint32_t right;
    int32_t sign; /* of `right` */
};

/* The arc by which a vertex was peeled, which leads towards the root of its tree. */
struct ascent {
    uint32_t parent : 30;
    uint32_t exists : 1;
    uint32_t through_block : 1;
};

struct flow {
    uint32_t block_count;
    struct ascent *ascents; /* for each vertex */
    uint32_t zero;          /* the value that follows the slots, and comes before those of the steps */
    uint32_t calls;
    uint32_t step_count;
    struct step *steps;
    bool *watched; /* for each value, whether it cannot be negative once the counters are at rest */
    uint32_t first_edge;
    uint32_t *of_edge;
    uint32_t of_block[];
};

struct arc {
    uint32_t from;
    uint32_t to;
    uint32_t slot;
    uint32_t role;
    uint32_t edge; /* numbered within the function, unless it is a block's arc */
};

struct symbol {
    uint32_t value;
    bool negated;
};

struct vertex {
    struct symbol surplus; /* what has flowed in and not yet out */
    uint32_t degree;       /* of the arcs that are not known yet */
    uint32_t arcs;         /* the exclusive or of their numbers, which with one left is that one */
};

struct peeler {
    struct flow *flow;
    GArray *arcs;
    GArray *steps;
    GArray *watched;
    struct vertex *vertices;
    uint32_t outside;
    uint32_t known_arcs;
};

static struct arc arc_of_edge(const struct edge *edge, uint32_t block, uint32_t outside)
{
    switch (edge->kind) {
    case NOTE_EDGE_FALL:
    case NOTE_EDGE_TAKEN:
        return (struct arc){2 * block + 1, 2 * edge->target, edge->slot, .role = ROLE_EDGE};
    case NOTE_EDGE_EXIT:
        return (struct arc){2 * block + 1, outside, edge->slot, .role = ROLE_EDGE};
    case NOTE_EDGE_CALLED:
        return (struct arc){outside, 2 * block, edge->slot, .role = ROLE_CALLS};
    case NOTE_EDGE_CROSS:
        return (struct arc){outside, 2 * block, edge->slot, .role = ROLE_SIGNED};
    default:
        return (struct arc){outside, 2 * block, edge->slot, .role = ROLE_EDGE};
    }
}

static void add_block(struct peeler *peeler, const struct notes *notes, const struct block *block,
                      uint32_t number)
{
    struct arc arc = {2 * number, 2 * number + 1, block->slot, .role = number};

    g_array_append_val(peeler->arcs, arc);
    for (uint32_t i = 0; i < block->edge_count; i++) {
        arc = arc_of_edge(&notes->edges[block->first_edge + i], number, peeler->outside);
        arc.edge = block->first_edge + i - peeler->flow->first_edge;
        g_array_append_val(peeler->arcs, arc);
    }
    for (uint32_t i = 0; i < block->site_count; i++) {
        if (notes->sites[block->first_site + i].slot != NO_SLOT)
            g_array_append_val(peeler->watched, notes->sites[block->first_site + i].slot);
    }
}

static struct symbol negate(struct symbol symbol)
{
    return (struct symbol){symbol.value, !symbol.negated};
}

static uint32_t add_step(struct peeler *peeler, uint32_t left, uint32_t right, int32_t sign)
{
    struct step step = {left, right, sign};

    g_array_append_val(peeler->steps, step);
    return peeler->flow->zero + peeler->steps->len;
}

static struct symbol add(struct peeler *peeler, struct symbol a, struct symbol b)
{
    if (a.value == peeler->flow->zero)
        return b;
    if (b.value == peeler->flow->zero)
        return a;
    return (struct symbol){add_step(peeler, a.value, b.value, a.negated == b.negated ? 1 : -1), a.negated};
}

static uint32_t evaluate(struct peeler *peeler, struct symbol symbol)
{
    uint32_t zero = peeler->flow->zero;

    return symbol.negated && symbol.value != zero ? add_step(peeler, zero, symbol.value, -1) : symbol.value;
}

static void watch(struct peeler *peeler, uint32_t value)
{
    g_array_append_val(peeler->watched, value);
}

static void pour(struct peeler *peeler, uint32_t vertex, struct symbol amount)
{
    if (vertex != peeler->outside)
        peeler->vertices[vertex].surplus = add(peeler, peeler->vertices[vertex].surplus, amount);
}

static void learn(struct peeler *peeler, const struct arc *arc, uint32_t value)
{
    struct flow *flow = peeler->flow;

    peeler->known_arcs++;
    if (arc->role != ROLE_SIGNED)
        watch(peeler, value);
    if (arc->role >= ROLE_SIGNED)
        flow->of_edge[arc->edge] = value;
    if (arc->role == ROLE_CALLS)
        flow->calls = add(peeler, (struct symbol){flow->calls, false}, (struct symbol){value, false}).value;
    else if (arc->role < ROLE_SIGNED)
        flow->of_block[arc->role] = value;
}

static void link_arc(struct peeler *peeler, uint32_t number, int change)
{
    const struct arc *arc = &g_array_index(peeler->arcs, struct arc, number);

    peeler->vertices[arc->from].degree += (uint32_t)change;
    peeler->vertices[arc->from].arcs ^= number;
    peeler->vertices[arc->to].degree += (uint32_t)change;
    peeler->vertices[arc->to].arcs ^= number;
}

static void peel_from(struct peeler *peeler, uint32_t leaf)
{
    while (leaf != peeler->outside && peeler->vertices[leaf].degree == 1) {
        struct vertex *vertex = &peeler->vertices[leaf];
        const struct arc *arc = &g_array_index(peeler->arcs, struct arc, vertex->arcs);
        bool leaves = leaf == arc->from;
        uint32_t parent = leaves ? arc->to : arc->from;
        uint32_t value = evaluate(peeler, leaves ? vertex->surplus : negate(vertex->surplus));

        learn(peeler, arc, value);
        link_arc(peeler, vertex->arcs, -1);
        vertex->surplus.value = peeler->flow->zero;
        peeler->flow->ascents[leaf] = (struct ascent){parent, true, arc->role < ROLE_SIGNED};
        leaf = parent;
        pour(peeler, leaf, (struct symbol){value, !leaves});
    }
}

static void peel(struct peeler *peeler)
{
    for (uint32_t i = 0; i < peeler->outside; i++)
        peeler->vertices[i].surplus.value = peeler->flow->zero;
    for (uint32_t i = 0; i < peeler->arcs->len; i++) {
        const struct arc *arc = &g_array_index(peeler->arcs, struct arc, i);

        if (arc->slot == NO_SLOT) {
            link_arc(peeler, i, 1);
            continue;
        }
        learn(peeler, arc, arc->slot);
        pour(peeler, arc->from, (struct symbol){arc->slot, true});
        pour(peeler, arc->to, (struct symbol){arc->slot, false});
    }
    for (uint32_t i = 0; i < peeler->outside; i++)
        peel_from(peeler, i);
    /* A tree that does not reach the outside must be left with nothing, or its counters disagree. */
    for (uint32_t i = 0; i < peeler->outside; i++) {
        struct symbol surplus = peeler->vertices[i].surplus;

        if (surplus.value != peeler->flow->zero) {
            watch(peeler, evaluate(peeler, surplus));
            watch(peeler, evaluate(peeler, negate(surplus)));
        }
    }
    watch(peeler, peeler->flow->calls);
}

static void keep_results(struct flow *flow, GArray *steps, GArray *watched)
{
    flow->step_count = steps->len;
    flow->steps = g_memdup2(steps->data, steps->len * sizeof(struct step));
    flow->watched = g_new0(bool, flow_value_count(flow));
    for (guint i = 0; i < watched->len; i++)
        flow->watched[g_array_index(watched, uint32_t, i)] = true;
}

struct flow *flow_new(const struct notes *notes, const struct function *function, GError **error)
{
    uint32_t blocks = function->block_count;
    g_autoptr(Flow) flow = g_malloc0(sizeof(struct flow) + blocks * sizeof(uint32_t));
    g_autoptr(GArray) arcs = g_array_sized_new(FALSE, FALSE, sizeof(struct arc), 3 * blocks);
    g_autoptr(GArray) steps = g_array_sized_new(FALSE, FALSE, sizeof(struct step), 2 * blocks);
    g_autoptr(GArray) watched = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), 3 * blocks);
    g_autofree struct vertex *vertices = g_new0(struct vertex, 2UL * blocks + 1);
    struct peeler peeler = {flow, arcs, steps, watched, vertices, .outside = 2 * blocks};

    flow->block_count = blocks;
    flow->ascents = g_new0(struct ascent, 2UL * blocks + 1);
    flow->zero = flow->calls = function->slot_count;
    flow->first_edge = blocks ? notes->blocks[function->first_block].first_edge : 0;
    for (uint32_t i = 0; i < blocks; i++)
        add_block(&peeler, notes, &notes->blocks[function->first_block + i], i);
    flow->of_edge = g_new(uint32_t, arcs->len - blocks);
    peel(&peeler);
    if (peeler.known_arcs != arcs->len) {
        fail(error, DBMBPF_ERROR_DAMAGED, "the note of %s is damaged: a cycle of its blocks has no counter",
             function->name);
        return NULL;
    }
    keep_results(flow, steps, watched);
    return g_steal_pointer(&flow);
}

void flow_free(struct flow *flow)
{
    if (!flow)
        return;
    g_free(flow->ascents);
    g_free(flow->steps);
    g_free(flow->watched);
    g_free(flow->of_edge);
    g_free(flow);
}

uint32_t flow_value_count(const struct flow *flow)
{
    return flow->zero + 1 + flow->step_count;
}

uint32_t flow_value_of_block(const struct flow *flow, uint32_t block)
{
    return flow->of_block[block];
}

uint32_t flow_value_of_edge(const struct flow *flow, uint32_t edge)
{
    return flow->of_edge[edge - flow->first_edge];
}

void flow_forget_edges(struct flow *flow)
{
    g_clear_pointer(&flow->of_edge, g_free);
}

uint32_t flow_value_of_calls(const struct flow *flow)
{
    return flow->calls;
}

void flow_solve_signed(const struct flow *flow, uint64_t *values)
{
    values[flow->zero] = 0;
    for (uint32_t i = 0; i < flow->step_count; i++) {
        struct step step = flow->steps[i];

        values[flow->zero + 1 + i] = values[step.left] + (uint64_t)(int64_t)step.sign * values[step.right];
    }
}

void flow_correct(const struct flow *flow, uint32_t block, int8_t *corrections)
{
    memset(corrections, 0, flow->block_count);
    /* The solution has sent that execution up the tree: along some arcs, and against others. */
    for (uint32_t vertex = 2 * block; flow->ascents[vertex].exists; vertex = flow->ascents[vertex].parent) {
        if (flow->ascents[vertex].through_block)
            corrections[vertex / 2] = vertex % 2 ? 1 : -1;
    }
}

uint64_t flow_solve(const struct flow *flow, uint64_t *values)
{
    uint32_t count = flow_value_count(flow);
    uint64_t cut_off = 0;

    flow_solve_signed(flow, values);
    for (uint32_t i = 0; i < count; i++) {
        if ((int64_t)values[i] >= 0)
            continue;
        if (flow->watched[i])
            cut_off = MAX(cut_off, -values[i]);
        values[i] = 0;
    }
    return cut_off;
}

void flow_solve_lanes(const struct flow *flow, struct lanes *values)
{
    values[flow->zero] = (struct lanes){0};
    for (uint32_t i = 0; i < flow->step_count; i++) {
        struct step step = flow->steps[i];
        struct lanes *value = &values[flow->zero + 1 + i];

        *value = values[step.left];
        lanes_add(value, &values[step.right], step.sign);
    }
}

void flow_trace_back(const struct flow *flow, double *worths)
{
    for (uint32_t i = flow->step_count; i-- > 0;) {
        struct step step = flow->steps[i];
        double worth = worths[flow->zero + 1 + i];

        worths[step.left] += worth;
        worths[step.right] += step.sign * worth;
    }
}
