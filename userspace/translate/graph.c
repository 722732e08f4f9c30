#include "translate/graph.h"

#include "base/number.h"

#include <stdlib.h>

/* If neither an unwind table nor a symbol says where a function ends, it is followed no further than this. */
#define UNKNOWN_FUNCTION_BYTES (64U << 10)

/* What is known about one byte of the function. */
enum {
    BYTE_STARTS_STEP = 1,
    BYTE_IN_STEP = 2,
    BYTE_STARTS_BLOCK = 4,
    BYTE_FOLLOWS_CALL = 8,
    BYTE_FOLLOWS_KERNEL = 16, /* or a hook: either goes on in the twin directly */
    BYTE_GUESSED = 32,        /* nothing leads here directly, so an indirect jump may */
};

struct graph_search {
    struct twin *twin;
    struct graph *graph;
    bool knows_function;
    bool has_computed_jump;
    uint8_t *bytes; /* for each address in the function */
    GArray *waiting;
};

static uint8_t *byte_at(const struct graph_search *search, uint64_t address)
{
    return &search->bytes[address - search->graph->function.start];
}

static bool has_step(const struct graph_search *search, int64_t address)
{
    return range_holds(search->graph->function, (uint64_t)address) &&
           (*byte_at(search, (uint64_t)address) & BYTE_STARTS_STEP);
}

/* Code of no known function may jump or fall into one, whose counts must stay its own. */
static bool is_in_function(const struct graph_search *search, int64_t address)
{
    struct address_range other;

    return range_holds(search->graph->function, (uint64_t)address) &&
           (search->knows_function || (uint64_t)address == search->graph->function.start ||
            !code_segment_find_function(search->twin->segment, (uint32_t)address, &other));
}

static void queue(struct graph_search *search, int64_t address, uint8_t marks)
{
    if (!is_in_function(search, address))
        return;
    *byte_at(search, (uint64_t)address) |= BYTE_STARTS_BLOCK | marks;
    g_array_append_val(search->waiting, (uint32_t){(uint32_t)address});
}

/* False if the instruction is known already, or has to stay outside this fragment. */
static bool take_step(struct graph_search *search, uint32_t address, struct step *step)
{
    uint32_t fragment = 0;

    if (!is_in_function(search, address) || (*byte_at(search, address) & BYTE_IN_STEP) ||
        twin_find_block(search->twin, address, &fragment) || twin_decode(search->twin, address, step) ||
        step_end(step) > search->graph->function.end)
        return false;
    for (uint32_t i = 1; i < step->size; i++) {
        if (*byte_at(search, address + i) & BYTE_IN_STEP)
            return false;
    }
    for (uint32_t i = 0; i < step->size; i++)
        *byte_at(search, address + i) |= i ? BYTE_IN_STEP : BYTE_IN_STEP | BYTE_STARTS_STEP;
    g_array_append_val(search->graph->steps, *step);
    return true;
}

static void follow_direct_paths(struct graph_search *search)
{
    while (search->waiting->len) {
        uint32_t address = g_array_index(search->waiting, uint32_t, search->waiting->len - 1);
        struct step step;
        bool is_taken = false;

        g_array_set_size(search->waiting, search->waiting->len - 1);
        while ((is_taken = take_step(search, address, &step)) && step.kind == STEP_PLAIN)
            address = step_end(&step);
        if (!is_taken)
            continue;
        if (step.kind == STEP_BRANCH || step.kind == STEP_JUMP)
            queue(search, step.target, 0);
        if (step.kind == STEP_BRANCH)
            queue(search, step_end(&step), 0);
        if (step_may_come_back(&step))
            queue(search, step_end(&step),
                  step.kind >= STEP_SYSTEM_CALL ? BYTE_FOLLOWS_KERNEL : BYTE_FOLLOWS_CALL);
        /* A jump through a global, as in the PLT, is a call of another function. */
        search->has_computed_jump |= step.kind == STEP_INDIRECT_JUMP && !step.relative_at;
    }
}

/* The cases of a switch are found by taking all that is left of the function, but for padding, to be code. */
static void guess_jump_targets(struct graph_search *search)
{
    for (uint64_t address = search->graph->function.start; address < search->graph->function.end; address++) {
        uint32_t fragment = 0;
        const struct twin_block *known = NULL;
        struct step step;

        if (*byte_at(search, address) & BYTE_IN_STEP)
            continue;
        if ((known = twin_find_block(search->twin, (uint32_t)address, &fragment))) {
            address = known->end - 1;
        } else if (twin_decode(search->twin, (int64_t)address, &step) == ESCAPE_NONE) {
            if (!step.is_padding)
                queue(search, (int64_t)address, BYTE_GUESSED);
            follow_direct_paths(search);
            address += step.size - 1;
        }
    }
}

static int compare_steps(const void *left, const void *right)
{
    return COMPARE(((const struct step *)left)->address, ((const struct step *)right)->address);
}

static int compare_address_to_block(const void *address, const void *block)
{
    return COMPARE(*(const uint32_t *)address, ((const struct graph_block *)block)->stored.start);
}

static struct twin_edge edge_to(const struct graph_search *search, int64_t address)
{
    const GArray *blocks = search->graph->blocks;
    const struct graph_block *block = has_step(search, address)
                                          ? bsearch(&(uint32_t){(uint32_t)address}, blocks->data, blocks->len,
                                                    sizeof(struct graph_block), compare_address_to_block)
                                          : NULL;

    return (struct twin_edge){block ? (uint32_t)(block - graph_block(search->graph, 0)) : EDGE_LEAVES,
                              TWIN_NO_COUNTER};
}

static void start_block(struct graph_search *search, const struct step *step, uint32_t index)
{
    const struct twin_edge absent = {EDGE_ABSENT, TWIN_NO_COUNTER};
    uint8_t marks = *byte_at(search, step->address);
    struct graph_block block = {
        .stored = {.start = step->address,
                   .counter = TWIN_NO_COUNTER,
                   .arrival_counter = TWIN_NO_COUNTER,
                   .fall = absent,
                   .taken = absent},
        .first_step = index,
        .entry = marks & BYTE_FOLLOWS_CALL     ? ENTRY_RETURN
                 : marks & BYTE_FOLLOWS_KERNEL ? ENTRY_DIRECT
                 : marks & BYTE_GUESSED        ? ENTRY_JUMP
                                               : NO_ENTRY,
    };

    block.stored.arrival = block.entry == NO_ENTRY ? ARRIVES_NEVER : ARRIVES_OTHERWISE;
    g_array_append_val(search->graph->blocks, block);
}

static void make_blocks(struct graph_search *search)
{
    struct graph *graph = search->graph;
    const struct step *before = NULL;

    g_array_sort(graph->steps, compare_steps);
    for (guint i = 0; i < graph->steps->len; i++) {
        const struct step *step = &g_array_index(graph->steps, struct step, i);

        if (!before || before->kind != STEP_PLAIN || step_end(before) != step->address ||
            (*byte_at(search, step->address) & BYTE_STARTS_BLOCK))
            start_block(search, step, i);
        struct graph_block *block = graph_block(graph, graph->blocks->len - 1);

        block->step_count++;
        block->stored.end = step_end(step);
        before = step;
    }
    for (guint i = 0; i < graph->blocks->len; i++) {
        struct twin_block *block = &graph_block(graph, i)->stored;
        const struct step *last = graph_last_step(graph, graph_block(graph, i));

        if (last->kind == STEP_BRANCH || last->kind == STEP_JUMP)
            block->taken = edge_to(search, last->target);
        if (last->kind == STEP_BRANCH || last->kind == STEP_PLAIN)
            block->fall = edge_to(search, block->end);
        else if (last->kind != STEP_JUMP)
            block->fall.target = EDGE_LEAVES;
    }
}

struct graph graph_find(struct twin *twin, uint32_t root, enum twin_entry_kind entry)
{
    struct graph graph = {.steps = g_array_new(FALSE, FALSE, sizeof(struct step)),
                          .blocks = g_array_new(FALSE, FALSE, sizeof(struct graph_block))};
    g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    struct graph_search search = {.twin = twin, .graph = &graph, .waiting = waiting};
    struct step first;

    twin_decode(twin, root, &first);
    search.knows_function = code_segment_find_function(twin->segment, root, &graph.function) &&
                            step_end(&first) <= graph.function.end;
    if (!search.knows_function)
        graph.function =
            (struct address_range){root, MIN(root + UNKNOWN_FUNCTION_BYTES, twin->segment->size)};
    g_autofree uint8_t *bytes = search.bytes = g_malloc0(graph.function.end - graph.function.start);

    bytes[root - graph.function.start] = BYTE_STARTS_BLOCK;
    g_array_append_val(waiting, root);
    follow_direct_paths(&search);
    if (search.has_computed_jump && search.knows_function)
        guess_jump_targets(&search);
    make_blocks(&search);

    graph.root = edge_to(&search, root).target;
    struct graph_block *block = graph_block(&graph, graph.root);

    block->entry = entry;
    block->stored.arrival =
        root == graph.function.start && entry != ENTRY_RETURN ? ARRIVES_BY_CALL : ARRIVES_OTHERWISE;
    if (!search.knows_function)
        graph.function.end = graph_block(&graph, graph.blocks->len - 1)->stored.end;
    return graph;
}

void graph_clear(struct graph *graph)
{
    g_array_unref(graph->steps);
    g_array_unref(graph->blocks);
}
