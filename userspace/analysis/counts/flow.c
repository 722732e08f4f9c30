/*
 * The function becomes a graph. Block N is two vertices, its entry 2N and its exit 2N + 1, joined by an arc
 * that carries the block's count. Each edge of the note is an arc too. One more vertex stands for everything
 * outside the function. At every other vertex, as much flows out as flows in.
 *
 * The arcs without a counter form a forest. A leaf of that forest has only one unknown arc, which must carry
 * the difference between the leaf's known arcs. That arc is then known, which may make the next vertex a
 * leaf, and so on until no unknown arc is left.
 *
 * This is done once, on the numbers of values and not on counts. It leaves a short list of steps, and solving
 * a set of counters is only a run through that list. The arithmetic wraps and is read as signed, because
 * counters that were read at different instants need not agree.
 */
#include "analysis/counts/flow.h"

#include <string.h>

/* An arc's role is the number of its block if it is a block's own arc. An edge's arc has one of these: */
#define ROLE_EDGE UINT32_MAX        /* an ordinary edge */
#define ROLE_CALLS (UINT32_MAX - 1) /* calls of the function */
#define ROLE_SIGNED                                                                                          \
    (UINT32_MAX - 2) /* crossings into the twin less those out of it, so it may be negative                  \
                      */

/* Works out the next value as values[left] + sign * values[right]. */
struct flow_step {
    uint32_t left;
    uint32_t right;
    int32_t sign; /* 1 or -1 */
};

/* The arc that was solved at a vertex when it was a leaf. It leads towards the root of its tree. */
struct parent_arc {
    uint32_t parent : 30;
    uint32_t exists : 1;        /* false at a root */
    uint32_t through_block : 1; /* it is a block's own arc, and not an edge */
};

struct flow {
    uint32_t block_count;
    struct parent_arc *parent_arcs; /* for each vertex */
    uint32_t zero;                  /* the index of the constant 0, which follows the counters */
    uint32_t calls;                 /* the index of the number of calls */
    uint32_t step_count;
    struct flow_step *steps;
    bool *nonnegative;   /* for each value: it can be negative only if an execution is in mid-flight */
    uint32_t first_edge; /* the function's first, among the notes' edges */
    uint32_t *of_edge;   /* the index of the value of each edge */
    uint32_t of_block[]; /* and of each block */
};

struct flow_arc {
    uint32_t from;
    uint32_t to;
    uint32_t counter; /* its index in the function, or NO_COUNTER */
    uint32_t role;
    uint32_t edge; /* for an edge's arc, the edge's number within the function */
};

/* A value or its negative. Carrying the sign along saves steps that would only negate. */
struct signed_value {
    uint32_t value;
    bool negated;
};

struct flow_vertex {
    struct signed_value surplus; /* the known inflow less the known outflow */
    uint32_t degree;             /* how many of its arcs are still unknown */
    /* The exclusive or of their numbers: with one arc left, the number of that arc. */
    uint32_t arcs;
};

struct flow_builder {
    struct flow *flow;
    GArray *arcs;
    GArray *steps;
    GArray *nonnegative; /* of uint32_t: indexes of values */
    struct flow_vertex *vertices;
    uint32_t outside; /* the vertex for everything outside the function */
    uint32_t known_arcs;
};

static struct flow_arc arc_of_edge(const struct edge *edge, uint32_t block, uint32_t outside)
{
    switch (edge->kind) {
    case NOTE_EDGE_FALL:
    case NOTE_EDGE_TAKEN:
        return (struct flow_arc){2 * block + 1, 2 * edge->target, edge->counter, .role = ROLE_EDGE};
    case NOTE_EDGE_EXIT:
        return (struct flow_arc){2 * block + 1, outside, edge->counter, .role = ROLE_EDGE};
    case NOTE_EDGE_CALLED:
        return (struct flow_arc){outside, 2 * block, edge->counter, .role = ROLE_CALLS};
    case NOTE_EDGE_CROSS:
        return (struct flow_arc){outside, 2 * block, edge->counter, .role = ROLE_SIGNED};
    default:
        return (struct flow_arc){outside, 2 * block, edge->counter, .role = ROLE_EDGE};
    }
}

/* Adds the arcs of a block and of its edges. A counter at a site counts lengths, and is no arc. */
static void add_block(struct flow_builder *builder, const struct notes *notes, const struct block *block,
                      uint32_t number)
{
    struct flow_arc arc = {2 * number, 2 * number + 1, block->counter, .role = number};

    g_array_append_val(builder->arcs, arc);
    for (uint32_t i = 0; i < block->edge_count; i++) {
        arc = arc_of_edge(&notes->edges[block->first_edge + i], number, builder->outside);
        arc.edge = block->first_edge + i - builder->flow->first_edge;
        g_array_append_val(builder->arcs, arc);
    }
    for (uint32_t i = 0; i < block->site_count; i++) {
        if (notes->sites[block->first_site + i].counter != NO_COUNTER)
            g_array_append_val(builder->nonnegative, notes->sites[block->first_site + i].counter);
    }
}

static struct signed_value negate(struct signed_value amount)
{
    return (struct signed_value){amount.value, !amount.negated};
}

/* Returns the index of the step's result. */
static uint32_t add_step(struct flow_builder *builder, uint32_t left, uint32_t right, int32_t sign)
{
    struct flow_step step = {left, right, sign};

    g_array_append_val(builder->steps, step);
    return builder->flow->zero + builder->steps->len;
}

/* Returns a + b, with a new step unless one of them is the constant 0. */
static struct signed_value add(struct flow_builder *builder, struct signed_value a, struct signed_value b)
{
    if (a.value == builder->flow->zero)
        return b;
    if (b.value == builder->flow->zero)
        return a;
    return (struct signed_value){add_step(builder, a.value, b.value, a.negated == b.negated ? 1 : -1),
                                 a.negated};
}

/* Returns the index of a value that equals `amount`, with a new step if it has to be negated. */
static uint32_t evaluate(struct flow_builder *builder, struct signed_value amount)
{
    uint32_t zero = builder->flow->zero;

    return amount.negated && amount.value != zero ? add_step(builder, zero, amount.value, -1) : amount.value;
}

static void expect_nonnegative(struct flow_builder *builder, uint32_t value)
{
    g_array_append_val(builder->nonnegative, value);
}

static void add_inflow(struct flow_builder *builder, uint32_t vertex, struct signed_value amount)
{
    if (vertex != builder->outside)
        builder->vertices[vertex].surplus = add(builder, builder->vertices[vertex].surplus, amount);
}

static void set_arc_value(struct flow_builder *builder, const struct flow_arc *arc, uint32_t value)
{
    struct flow *flow = builder->flow;

    builder->known_arcs++;
    if (arc->role != ROLE_SIGNED)
        expect_nonnegative(builder, value);
    if (arc->role >= ROLE_SIGNED)
        flow->of_edge[arc->edge] = value;
    if (arc->role == ROLE_CALLS)
        flow->calls =
            add(builder, (struct signed_value){flow->calls, false}, (struct signed_value){value, false})
                .value;
    else if (arc->role < ROLE_SIGNED)
        flow->of_block[arc->role] = value;
}

/* Adds an arc to the unknown arcs of both its ends if `change` is 1, and removes it if `change` is -1. */
static void link_arc(struct flow_builder *builder, uint32_t number, int change)
{
    const struct flow_arc *arc = &g_array_index(builder->arcs, struct flow_arc, number);

    builder->vertices[arc->from].degree += (uint32_t)change;
    builder->vertices[arc->from].arcs ^= number;
    builder->vertices[arc->to].degree += (uint32_t)change;
    builder->vertices[arc->to].arcs ^= number;
}

/*
 * If the vertex is a leaf, solves its unknown arc. Goes on from that arc's other end while that is a leaf
 * too.
 */
static void solve_from_leaf(struct flow_builder *builder, uint32_t leaf)
{
    while (leaf != builder->outside && builder->vertices[leaf].degree == 1) {
        struct flow_vertex *vertex = &builder->vertices[leaf];
        const struct flow_arc *arc = &g_array_index(builder->arcs, struct flow_arc, vertex->arcs);
        bool leaves = leaf == arc->from;
        uint32_t parent = leaves ? arc->to : arc->from;
        uint32_t value = evaluate(builder, leaves ? vertex->surplus : negate(vertex->surplus));

        set_arc_value(builder, arc, value);
        link_arc(builder, vertex->arcs, -1);
        vertex->surplus.value = builder->flow->zero;
        builder->flow->parent_arcs[leaf] = (struct parent_arc){parent, true, arc->role < ROLE_SIGNED};
        leaf = parent;
        add_inflow(builder, leaf, (struct signed_value){value, !leaves});
    }
}

static void solve_arcs(struct flow_builder *builder)
{
    for (uint32_t i = 0; i < builder->outside; i++)
        builder->vertices[i].surplus.value = builder->flow->zero;
    for (uint32_t i = 0; i < builder->arcs->len; i++) {
        const struct flow_arc *arc = &g_array_index(builder->arcs, struct flow_arc, i);

        if (arc->counter == NO_COUNTER) {
            link_arc(builder, i, 1);
            continue;
        }
        set_arc_value(builder, arc, arc->counter);
        add_inflow(builder, arc->from, (struct signed_value){arc->counter, true});
        add_inflow(builder, arc->to, (struct signed_value){arc->counter, false});
    }
    for (uint32_t i = 0; i < builder->outside; i++)
        solve_from_leaf(builder, i);
    /*
     * The root of a tree that does not reach the outside has no arc left to carry its surplus, so the surplus
     * must be 0. Expecting both it and its negative to be nonnegative makes flow_solve() check that.
     */
    for (uint32_t i = 0; i < builder->outside; i++) {
        struct signed_value surplus = builder->vertices[i].surplus;

        if (surplus.value != builder->flow->zero) {
            expect_nonnegative(builder, evaluate(builder, surplus));
            expect_nonnegative(builder, evaluate(builder, negate(surplus)));
        }
    }
    expect_nonnegative(builder, builder->flow->calls);
}

static void keep_results(struct flow *flow, GArray *steps, GArray *nonnegative)
{
    flow->step_count = steps->len;
    flow->steps = g_memdup2(steps->data, steps->len * sizeof(struct flow_step));
    flow->nonnegative = g_new0(bool, flow_value_count(flow));
    for (guint i = 0; i < nonnegative->len; i++)
        flow->nonnegative[g_array_index(nonnegative, uint32_t, i)] = true;
}

struct flow *flow_new(const struct notes *notes, const struct function *function, GError **error)
{
    uint32_t blocks = function->block_count;
    g_autoptr(Flow) flow = g_malloc0(sizeof(struct flow) + blocks * sizeof(uint32_t));
    g_autoptr(GArray) arcs = g_array_sized_new(FALSE, FALSE, sizeof(struct flow_arc), 3 * blocks);
    g_autoptr(GArray) steps = g_array_sized_new(FALSE, FALSE, sizeof(struct flow_step), 2 * blocks);
    g_autoptr(GArray) nonnegative = g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), 3 * blocks);
    g_autofree struct flow_vertex *vertices = g_new0(struct flow_vertex, 2UL * blocks + 1);
    struct flow_builder builder = {flow, arcs, steps, nonnegative, vertices, .outside = 2 * blocks};

    flow->block_count = blocks;
    flow->parent_arcs = g_new0(struct parent_arc, 2UL * blocks + 1);
    flow->zero = flow->calls = function->counter_count;
    flow->first_edge = blocks ? notes->blocks[function->first_block].first_edge : 0;
    for (uint32_t i = 0; i < blocks; i++)
        add_block(&builder, notes, &notes->blocks[function->first_block + i], i);
    flow->of_edge = g_new(uint32_t, arcs->len - blocks);
    solve_arcs(&builder);
    if (builder.known_arcs != arcs->len) {
        fail(error, DBMBPF_ERROR_DAMAGED, "the note of %s is damaged: a cycle of its blocks has no counter",
             function->name);
        return NULL;
    }
    keep_results(flow, steps, nonnegative);
    return g_steal_pointer(&flow);
}

void flow_free(struct flow *flow)
{
    if (!flow)
        return;
    g_free(flow->parent_arcs);
    g_free(flow->steps);
    g_free(flow->nonnegative);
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
        struct flow_step step = flow->steps[i];

        values[flow->zero + 1 + i] = values[step.left] + (uint64_t)(int64_t)step.sign * values[step.right];
    }
}

void flow_correct(const struct flow *flow, uint32_t block, int8_t *corrections)
{
    memset(corrections, 0, flow->block_count);
    /*
     * Solving has made that execution leave the function by the path from its vertex to the root. Where the
     * path runs through a block forwards, the block got one execution too many, and where backwards, one too
     * few.
     */
    for (uint32_t vertex = 2 * block; flow->parent_arcs[vertex].exists;
         vertex = flow->parent_arcs[vertex].parent) {
        if (flow->parent_arcs[vertex].through_block)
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
        if (flow->nonnegative[i])
            cut_off = MAX(cut_off, -values[i]);
        values[i] = 0;
    }
    return cut_off;
}

void flow_solve_components(const struct flow *flow, struct components *values)
{
    values[flow->zero] = (struct components){0};
    for (uint32_t i = 0; i < flow->step_count; i++) {
        struct flow_step step = flow->steps[i];
        struct components *value = &values[flow->zero + 1 + i];

        *value = values[step.left];
        components_add(value, &values[step.right], step.sign);
    }
}

void flow_weigh_counters(const struct flow *flow, double *worths)
{
    for (uint32_t i = flow->step_count; i-- > 0;) {
        struct flow_step step = flow->steps[i];
        double worth = worths[flow->zero + 1 + i];

        worths[step.left] += worth;
        worths[step.right] += step.sign * worth;
    }
}
