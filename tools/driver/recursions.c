#include "recursions.h"

#include "linked_code.h"

/* The two directions of the call graph. `!side` is the other one. */
enum call_side {
    CALLEES,
    CALLERS,
    CALL_SIDES
};

/* A function in the graph of the calls that can be reached without passing a check. */
struct call_node {
    GArray *neighbours[CALL_SIDES]; /* indexes of functions; NULL if there are none */
    uint32_t remaining[CALL_SIDES]; /* how many of those are not removed yet */
    bool is_removed;
};

/* A block starts with a check if it has an edge for crossings. */
static void reach_unless_checked(GPtrArray *reached, GHashTable *seen, const struct notes *notes,
                                 const struct block *block)
{
    if (!block_has_edge(notes, block, NOTE_EDGE_CROSS) && g_hash_table_add(seen, (void *)block))
        g_ptr_array_add(reached, (void *)block);
}

/* The blocks that a thread can come to from the entry without passing a check. */
static GPtrArray *find_unchecked_blocks(const struct notes *notes, const struct function *function)
{
    const struct block *first = &notes->blocks[function->first_block];
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *reached = g_ptr_array_new();

    reach_unless_checked(reached, seen, notes, first);
    for (guint next = 0; next < reached->len; next++) {
        const struct block *block = reached->pdata[next];

        for (uint32_t i = 0; i < block->edge_count; i++) {
            if (notes->edges[block->first_edge + i].target != NO_BLOCK)
                reach_unless_checked(reached, seen, notes,
                                     first + notes->edges[block->first_edge + i].target);
        }
        /* The return from a call is not an edge between the two blocks, but a way out and a way back in. */
        if (block + 1 < first + function->block_count && block_has_edge(notes, block, NOTE_EDGE_EXIT) &&
            block_has_edge(notes, block + 1, NOTE_EDGE_RESUME))
            reach_unless_checked(reached, seen, notes, block + 1);
    }
    return reached;
}

static void link_nodes(struct call_node *nodes, uint32_t caller, uint32_t callee)
{
    const uint32_t ends[CALL_SIDES] = {caller, callee};

    for (int side = 0; side < CALL_SIDES; side++) {
        struct call_node *node = &nodes[ends[side]];

        if (!node->neighbours[side])
            node->neighbours[side] = g_array_new(FALSE, FALSE, sizeof(uint32_t));
        g_array_append_val(node->neighbours[side], ends[!side]);
        node->remaining[side]++;
    }
}

static bool add_calls(const struct image *image, const struct notes *notes, struct call_node *nodes,
                      uint32_t caller, GError **error)
{
    const struct function *function = &notes->functions[caller];

    if (function->refusal != NOTE_COUNTED || !function->block_count)
        return true;
    g_autofree uint8_t *code = linked_code_read_range(image, function->code, error);
    g_autoptr(GPtrArray) blocks = find_unchecked_blocks(notes, function);

    if (!code)
        return false;
    for (guint i = 0; i < blocks->len; i++) {
        struct address_range range = ((const struct block *)blocks->pdata[i])->code;
        g_autoptr(GArray) calls =
            linked_code_find_calls(notes, range, code + (range.start - function->code.start));

        for (guint j = 0; j < calls->len; j++) {
            const struct function *callee = g_array_index(calls, struct linked_call, j).callee;

            link_nodes(nodes, caller, (uint32_t)(callee - notes->functions));
        }
    }
    return true;
}

static void remove_if_outside_cycles(struct call_node *nodes, uint32_t index, GArray *removed)
{
    if (!nodes[index].is_removed && (!nodes[index].remaining[CALLEES] || !nodes[index].remaining[CALLERS])) {
        nodes[index].is_removed = true;
        g_array_append_val(removed, index);
    }
}

/* A function that has no caller or no callee is in no cycle. Removing it may leave others without any. */
static void remove_all_outside_cycles(struct call_node *nodes, uint32_t count)
{
    g_autoptr(GArray) removed = g_array_new(FALSE, FALSE, sizeof(uint32_t));

    for (uint32_t index = 0; index < count; index++)
        remove_if_outside_cycles(nodes, index, removed);
    for (guint next = 0; next < removed->len; next++) {
        for (int side = 0; side < CALL_SIDES; side++) {
            const GArray *neighbours = nodes[g_array_index(removed, uint32_t, next)].neighbours[side];

            for (guint i = 0; neighbours && i < neighbours->len; i++) {
                nodes[g_array_index(neighbours, uint32_t, i)].remaining[!side]--;
                remove_if_outside_cycles(nodes, g_array_index(neighbours, uint32_t, i), removed);
            }
        }
    }
}

GHashTable *recursions_find(const struct image *image, const struct notes *notes, GError **error)
{
    g_autofree struct call_node *nodes = g_new0(struct call_node, notes->function_count + 1);
    g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);
    bool has_all = true;

    for (uint32_t index = 0; has_all && index < notes->function_count; index++)
        has_all = add_calls(image, notes, nodes, index, error);
    remove_all_outside_cycles(nodes, notes->function_count);
    for (uint32_t index = 0; index < notes->function_count; index++) {
        if (!nodes[index].is_removed)
            g_hash_table_add(found, &notes->functions[index]);
        for (int side = 0; side < CALL_SIDES; side++)
            g_clear_pointer(&nodes[index].neighbours[side], g_array_unref);
    }
    return has_all ? g_steal_pointer(&found) : NULL;
}
