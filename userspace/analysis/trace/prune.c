#include "analysis/trace/prune.h"

typedef __uint128_t variables;
G_STATIC_ASSERT(VARIABLE_COUNT <= 8 * sizeof(variables));

#define BIT(variable) ((variables)1 << (variable))
#define REGISTERS (BIT(TRACE_REGISTERS) - 1)

struct pruner {
    struct record_plan *plans;
    uint32_t count;
    /* For each cue, the registers at its start: */
    uint32_t *unknown;
    uint32_t *needed;
    GPtrArray *predecessors; /* for each cue, an array of their numbers */
    GArray *pending;
};

static uint32_t index_of(const struct pruner *pruner, const struct record_plan *record_plan)
{
    return (uint32_t)(record_plan - pruner->plans);
}

/* A conditional call's cue counts as one more. NULL after the last. */
static const struct record_plan *successor(const struct record_plan *record_plan, uint32_t index)
{
    return index < record_plan->successor_count    ? record_plan->successors[index]
           : index == record_plan->successor_count ? record_plan->call
                                                   : NULL;
}

static variables inputs_of(const struct operation *operation)
{
    return BIT(operation->base) | BIT(operation->index);
}

static variables unknown_after(const struct operation *operation, variables unknown)
{
    bool is_unknown = (unknown | BIT(VARIABLE_UNKNOWN)) & inputs_of(operation);

    return is_unknown ? unknown | BIT(operation->target) : unknown & ~BIT(operation->target);
}

static uint32_t take_pending(struct pruner *pruner)
{
    uint32_t index = g_array_index(pruner->pending, uint32_t, pruner->pending->len - 1);

    g_array_set_size(pruner->pending, pruner->pending->len - 1);
    return index;
}

static void find_unknown(struct pruner *pruner)
{
    for (uint32_t i = pruner->count; i-- > 0;) {
        pruner->unknown[i] = pruner->plans[i].tag == TRACE_TAG_ABSOLUTE ? REGISTERS : 0;
        g_array_append_val(pruner->pending, i);
    }
    while (pruner->pending->len) {
        const struct record_plan *record_plan = &pruner->plans[take_pending(pruner)], *next;
        variables unknown = pruner->unknown[index_of(pruner, record_plan)];

        for (uint32_t i = 0; i < record_plan->operation_count; i++)
            unknown = unknown_after(&record_plan->operations[i], unknown);
        for (uint32_t i = 0; (next = successor(record_plan, i)); i++) {
            uint32_t index = index_of(pruner, next);

            if (unknown & REGISTERS & ~pruner->unknown[index]) {
                pruner->unknown[index] |= (uint32_t)(unknown & REGISTERS);
                g_array_append_val(pruner->pending, index);
            }
        }
    }
}

/* Marks the references, and makes their unknown words 0. */
static void mark_unknown(struct reference *references, struct record_plan *record_plan, variables unknown)
{
    struct reference *reference = &references[record_plan->subblock.references - references];
    bool is_count = false;

    record_plan->subblock.is_plain = !record_plan->rule_count;
    for (uint32_t i = 0; i < record_plan->operation_count; i++) {
        struct operation *operation = &record_plan->operations[i];

        unknown = unknown_after(operation, unknown);
        if (!operation_emits(operation))
            continue;
        if (unknown & BIT(operation->target)) {
            *operation =
                (struct operation){.target = VARIABLE_DISCARD, .base = VARIABLE_ZERO, .index = VARIABLE_ZERO};
            reference->is_unknown = true;
            record_plan->subblock.is_plain = false;
        }
        is_count = !is_count && reference->shape != SHAPE_SINGLE;
        reference += !is_count;
    }
}

/* What the reader keeps besides the registers is rarely written, so it is always taken to be needed. */
static variables needed_at_end(const struct pruner *pruner, const struct record_plan *record_plan)
{
    variables needed = (BIT(VARIABLE_SCRATCH) - 1) & ~REGISTERS;
    const struct record_plan *next;

    for (uint32_t i = 0; (next = successor(record_plan, i)); i++)
        needed |= pruner->needed[index_of(pruner, next)];
    return needed;
}

/* False if the operation is not needed. */
static bool pass_back(const struct operation *operation, variables *needed)
{
    if (!operation_emits(operation) && !(*needed & BIT(operation->target)))
        return false;
    *needed = (*needed & ~BIT(operation->target)) | inputs_of(operation);
    return true;
}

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
        const struct record_plan *record_plan = &pruner->plans[index];
        const GArray *predecessors = pruner->predecessors->pdata[index];
        variables needed = needed_at_end(pruner, record_plan);

        for (uint32_t i = record_plan->operation_count; i-- > 0;)
            pass_back(&record_plan->operations[i], &needed);
        if ((needed & REGISTERS) != pruner->needed[index]) {
            pruner->needed[index] = (uint32_t)(needed & REGISTERS);
            g_array_append_vals(pruner->pending, predecessors->data, predecessors->len);
        }
    }
}

static void drop_unneeded(const struct pruner *pruner, struct record_plan *record_plan)
{
    variables needed = needed_at_end(pruner, record_plan);
    uint32_t first = record_plan->operation_count;

    for (uint32_t i = record_plan->operation_count; i-- > 0;) {
        if (pass_back(&record_plan->operations[i], &needed))
            record_plan->operations[--first] = record_plan->operations[i];
    }
    record_plan->operations += first;
    record_plan->operation_count -= first;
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
