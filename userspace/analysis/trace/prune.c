#include "analysis/trace/prune.h"

/* A set of variables, with a bit for each. */
typedef __uint128_t variables;
G_STATIC_ASSERT(VARIABLE_COUNT <= 8 * sizeof(variables));

#define BIT(variable) ((variables)1 << (variable))
#define REGISTERS (BIT(TRACE_REGISTERS) - 1)

struct pruner {
    struct record_plan *plans;
    uint32_t count;
    /* For each plan, as sets of registers at its start: */
    uint32_t *unknown;       /* on some path to it */
    uint32_t *needed;        /* for an address, on some path from it */
    GPtrArray *predecessors; /* for each plan, an array of their indexes */
    GArray *pending;         /* the work list: indexes of plans to look at again */
};

static uint32_t index_of(const struct pruner *pruner, const struct record_plan *plan)
{
    return (uint32_t)(plan - pruner->plans);
}

/* The plan of a conditional call counts as one more successor. Returns NULL after the last. */
static const struct record_plan *successor(const struct record_plan *plan, uint32_t index)
{
    return index < plan->successor_count    ? plan->successors[index]
           : index == plan->successor_count ? plan->call
                                            : NULL;
}

static variables inputs_of(const struct operation *operation)
{
    return BIT(operation->base) | BIT(operation->index);
}

static variables unknown_after(const struct operation *operation, variables unknown)
{
    bool is_unknown = (unknown | BIT(VARIABLE_UNKNOWN)) & inputs_of(operation);

    return is_unknown ? unknown | BIT(operation->result) : unknown & ~BIT(operation->result);
}

static uint32_t take_pending(struct pruner *pruner)
{
    uint32_t index = g_array_index(pruner->pending, uint32_t, pruner->pending->len - 1);

    g_array_set_size(pruner->pending, pruner->pending->len - 1);
    return index;
}

/* The forward analysis. No register is known before an absolute record. */
static void find_unknown(struct pruner *pruner)
{
    for (uint32_t i = pruner->count; i-- > 0;) {
        pruner->unknown[i] = pruner->plans[i].tag == TRACE_TAG_ABSOLUTE ? REGISTERS : 0;
        g_array_append_val(pruner->pending, i);
    }
    while (pruner->pending->len) {
        const struct record_plan *plan = &pruner->plans[take_pending(pruner)], *next;
        variables unknown = pruner->unknown[index_of(pruner, plan)];

        for (uint32_t i = 0; i < plan->operation_count; i++)
            unknown = unknown_after(&plan->operations[i], unknown);
        for (uint32_t i = 0; (next = successor(plan, i)); i++) {
            uint32_t index = index_of(pruner, next);

            if (unknown & REGISTERS & ~pruner->unknown[index]) {
                pruner->unknown[index] |= (uint32_t)(unknown & REGISTERS);
                g_array_append_val(pruner->pending, index);
            }
        }
    }
}

/* Marks a plan's references that depend on an unknown variable, and makes their unknown words 0. */
static void mark_unknown(struct reference *references, struct record_plan *plan, variables unknown)
{
    struct reference *reference = &references[plan->subblock.references - references];
    bool is_count = false;

    plan->subblock.is_plain = !plan->rule_count;
    for (uint32_t i = 0; i < plan->operation_count; i++) {
        struct operation *operation = &plan->operations[i];

        unknown = unknown_after(operation, unknown);
        if (!operation_emits(operation))
            continue;
        if (unknown & BIT(operation->result)) {
            *operation =
                (struct operation){.result = VARIABLE_DISCARD, .base = VARIABLE_ZERO, .index = VARIABLE_ZERO};
            reference->is_unknown = true;
            plan->subblock.is_plain = false;
        }
        /* A range has two operations, for its address and its count. Move to the next reference only after
         * both. */
        is_count = !is_count && reference->shape != SHAPE_SINGLE;
        reference += !is_count;
    }
}

/*
 * The variables between the registers and VARIABLE_SCRATCH are seldom written, so they always count as
 * needed.
 */
static variables needed_at_end(const struct pruner *pruner, const struct record_plan *plan)
{
    variables needed = (BIT(VARIABLE_SCRATCH) - 1) & ~REGISTERS;
    const struct record_plan *next;

    for (uint32_t i = 0; (next = successor(plan, i)); i++)
        needed |= pruner->needed[index_of(pruner, next)];
    return needed;
}

/*
 * Turns what is needed after an operation into what is needed before it. Returns false if it can be dropped.
 */
static bool pass_back(const struct operation *operation, variables *needed)
{
    if (!operation_emits(operation) && !(*needed & BIT(operation->result)))
        return false;
    *needed = (*needed & ~BIT(operation->result)) | inputs_of(operation);
    return true;
}

/* The backward analysis. */
static void find_needed(struct pruner *pruner)
{
    for (uint32_t i = 0; i < pruner->count; i++) {
        const struct record_plan *next;

        for (uint32_t j = 0; (next = successor(&pruner->plans[i], j)); j++)
            g_array_append_val(pruner->predecessors->pdata[index_of(pruner, next)], i);
        g_array_append_val(pruner->pending, i);
    }
    while (pruner->pending->len) {
        uint32_t index = take_pending(pruner);
        const struct record_plan *plan = &pruner->plans[index];
        const GArray *predecessors = pruner->predecessors->pdata[index];
        variables needed = needed_at_end(pruner, plan);

        for (uint32_t i = plan->operation_count; i-- > 0;)
            pass_back(&plan->operations[i], &needed);
        if ((needed & REGISTERS) != pruner->needed[index]) {
            pruner->needed[index] = (uint32_t)(needed & REGISTERS);
            g_array_append_vals(pruner->pending, predecessors->data, predecessors->len);
        }
    }
}

static void drop_unneeded(const struct pruner *pruner, struct record_plan *plan)
{
    variables needed = needed_at_end(pruner, plan);
    uint32_t first = plan->operation_count;

    for (uint32_t i = plan->operation_count; i-- > 0;) {
        if (pass_back(&plan->operations[i], &needed))
            plan->operations[--first] = plan->operations[i];
    }
    plan->operations += first;
    plan->operation_count -= first;
}

void prune_record_plans(struct record_plan *plans, uint32_t count, struct reference *references)
{
    g_autofree uint32_t *unknown = g_new0(uint32_t, count);
    g_autofree uint32_t *needed = g_new0(uint32_t, count);
    g_autoptr(GPtrArray) predecessors = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint32_t));
    struct pruner pruner = {plans, count, unknown, needed, predecessors, pending};

    find_unknown(&pruner);
    for (uint32_t i = 0; i < count; i++) {
        mark_unknown(references, &plans[i], unknown[i]);
        g_ptr_array_add(predecessors, g_array_new(false, false, sizeof(uint32_t)));
    }
    find_needed(&pruner);
    for (uint32_t i = 0; i < count; i++) {
        drop_unneeded(&pruner, &plans[i]);
        plans[i].checked = needed[i] & ~unknown[i];
    }
}
