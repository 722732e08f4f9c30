#include "analysis/bbv/partial_counts.h"

#include "analysis/counts/sums.h"
#include "base/number.h"

#include <stdlib.h>
#include <string.h>

/* One contribution of a function's plan, whose final count is not 0. */
struct tracked_count {
    int64_t handed_out; /* so far; never more than `total` */
    int64_t total;
    const struct term *terms;
    uint32_t value;      /* which of the flow's values is the count */
    uint32_t block;      /* in the function */
    uint16_t term_count; /* without QUANTITY_EXECUTIONS, which is the last and no metric */
    bool has_executions;
    bool is_length; /* it counts something other than the block's executions, such as bytes copied */
};

struct set_counts {
    struct function_counts *functions; /* by module and counter; none unless the set is open */
    guint function_count;
    bool is_selected;
    guint gain_index; /* the index of its entry in `set_gains`, if that entry is for this set */
};

struct partial_counts {
    struct grouping grouping;
    struct planner *planner;
    struct sums *sums;
    GArray *functions;       /* working space, for the set that is being opened */
    struct set_counts *sets; /* by set */
    guint set_count;
    GPtrArray *changed;  /* the function_counts to solve again */
    GArray *block_gains; /* never shrinks; the first `block_gain_count` are in use */
    guint block_gain_count;
    GArray *set_gains;
    /* Working space, with room for the largest function so far: */
    GArray *values;
    GArray *corrections;
};

static void make_room(GArray *array, guint length)
{
    if (array->len < length)
        g_array_set_size(array, length);
}

static void add_tracked_counts(struct function_counts *counts, const uint64_t *totals)
{
    const struct plan *plan = counts->plan;
    const struct term *terms = plan->terms;

    counts->tracked = g_new(struct tracked_count, plan->contribution_count);
    for (uint32_t i = 0; i < plan->contribution_count; terms += plan->contributions[i++].term_count) {
        struct contribution contribution = plan->contributions[i];

        /* Calls into other code, whose terms come last, are no part of a vector. */
        while (contribution.term_count && terms[contribution.term_count - 1].quantity > QUANTITY_EXECUTIONS)
            contribution.term_count--;
        if (totals[contribution.value] == 0 || contribution.term_count == 0)
            continue;

        bool has_executions = terms[contribution.term_count - 1].quantity == QUANTITY_EXECUTIONS;
        counts->tracked[counts->tracked_count++] = (struct tracked_count){
            .total = (int64_t)totals[contribution.value],
            .terms = terms,
            .value = contribution.value,
            .block = contribution.block,
            .term_count = contribution.term_count - has_executions,
            .has_executions = has_executions,
            .is_length = contribution.value != flow_value_of_block(plan->flow, contribution.block),
        };
    }
    if (counts->tracked_count < plan->contribution_count)
        counts->tracked = g_renew(struct tracked_count, counts->tracked, counts->tracked_count);
}

/* `summed` has the function's final counters in the set. */
static void open_function(struct partial_counts *partial, const struct set *set,
                          const struct function_sums *summed, struct function_counts *counts)
{
    const struct plan *plan = summed->plan;

    make_room(partial->values, flow_value_count(plan->flow));
    make_room(partial->corrections, plan->function->block_count);

    uint64_t *totals = (void *)partial->values->data;
    *counts = (struct function_counts){
        .set = set,
        .plan = plan,
        .module = plan->module->index,
        .first_counter = plan->function->first_counter,
        .counter_count = plan->function->counter_count,
        .values = g_new0(uint64_t, plan->function->counter_count),
    };
    memcpy(totals, summed->counts, counts->counter_count * sizeof *totals);
    flow_solve(plan->flow, totals);
    add_tracked_counts(counts, totals);
}

static void close_function(struct function_counts *counts)
{
    g_free(counts->values);
    g_free(counts->tracked);
}

static struct set_counts *counts_of_set(const struct partial_counts *partial, const struct set *set)
{
    return &partial->sets[set->index];
}

static int compare_functions(const void *left, const void *right)
{
    const struct function_counts *a = left, *b = right;

    return a->module != b->module ? COMPARE(a->module, b->module)
                                  : COMPARE(a->first_counter, b->first_counter);
}

static bool open_set(struct partial_counts *partial, const struct set *set, GError **error)
{
    struct set_counts *set_counts = counts_of_set(partial, set);
    bool opened = sums_add(partial->sums, set->counters, error);

    for (struct function_sums summed; opened && sums_take(partial->sums, &summed);) {
        struct function_counts counts;

        open_function(partial, set, &summed, &counts);
        g_array_append_val(partial->functions, counts);
    }
    g_array_sort(partial->functions, compare_functions);
    set_counts->function_count = partial->functions->len;
    set_counts->functions =
        g_memdup2(partial->functions->data, set_counts->function_count * sizeof(struct function_counts));
    g_array_set_size(partial->functions, 0);
    return opened;
}

static void close_set(struct set_counts *set_counts)
{
    for (guint i = 0; i < set_counts->function_count; i++)
        close_function(&set_counts->functions[i]);
    g_clear_pointer(&set_counts->functions, g_free);
    set_counts->function_count = 0;
}

bool partial_counts_open(struct partial_counts *partial, const GPtrArray *sets, GError **error)
{
    for (guint i = 0; i < sets->len; i++) {
        if (counts_of_set(partial, sets->pdata[i])->is_selected && !open_set(partial, sets->pdata[i], error))
            return false;
    }
    return true;
}

void partial_counts_close(struct partial_counts *partial, const GPtrArray *sets)
{
    for (guint i = 0; i < sets->len; i++)
        close_set(counts_of_set(partial, sets->pdata[i]));
}

struct partial_counts *partial_counts_new(const struct recording *recording, const bool *selected)
{
    struct partial_counts *partial = g_new0(struct partial_counts, 1);

    grouping_parse("block", &partial->grouping, NULL);
    partial->planner = planner_new(recording, &partial->grouping);
    partial->sums = sums_new(recording, partial->planner);
    partial->functions = g_array_new(FALSE, FALSE, sizeof(struct function_counts));
    partial->set_count = recording->sets->len;
    partial->sets = g_new0(struct set_counts, partial->set_count);
    partial->changed = g_ptr_array_new();
    partial->block_gains = g_array_new(FALSE, FALSE, sizeof(struct block_gain));
    partial->set_gains = g_array_new(FALSE, TRUE, sizeof(struct set_gain));
    partial->values = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    partial->corrections = g_array_new(FALSE, FALSE, sizeof(int8_t));
    for (guint i = 0; i < partial->set_count; i++)
        partial->sets[i].is_selected = selected ? selected[i] : set_is_counted(recording->sets->pdata[i]);
    return partial;
}

void partial_counts_free(struct partial_counts *partial)
{
    if (!partial)
        return;
    for (guint i = 0; i < partial->set_count; i++)
        close_set(&partial->sets[i]);
    sums_free(partial->sums);
    planner_free(partial->planner);
    g_array_unref(partial->functions);
    g_free(partial->sets);
    g_ptr_array_unref(partial->changed);
    g_array_unref(partial->block_gains);
    g_array_unref(partial->set_gains);
    g_array_unref(partial->values);
    g_array_unref(partial->corrections);
    g_free(partial);
}

static int compare_counter_to_function(const void *key, const void *element)
{
    const struct function_counts *wanted = key, *counts = element;

    if (wanted->module == counts->module &&
        wanted->first_counter - counts->first_counter < counts->counter_count)
        return 0;
    return compare_functions(wanted, counts);
}

struct function_counts *partial_counts_find(const struct partial_counts *partial, const struct set *set,
                                            const struct module *module, uint32_t counter)
{
    const struct set_counts *set_counts = &partial->sets[set->index];
    const struct function_counts wanted = {.module = module->index, .first_counter = counter};

    if (set_counts->function_count == 0)
        return NULL;
    return bsearch(&wanted, set_counts->functions, set_counts->function_count, sizeof wanted,
                   compare_counter_to_function);
}

void partial_counts_mark_changed(struct partial_counts *partial, struct function_counts *counts)
{
    if (!counts->is_changed)
        g_ptr_array_add(partial->changed, counts);
    counts->is_changed = true;
}

void partial_counts_restart(struct partial_counts *partial, const struct set *set)
{
    const struct set_counts *set_counts = &partial->sets[set->index];

    for (guint i = 0; i < set_counts->function_count; i++) {
        struct function_counts *counts = &set_counts->functions[i];

        memset(counts->values, 0, counts->counter_count * sizeof *counts->values);
    }
}

/* Makes room for all the gains that a function can have, and returns the metrics of its set's gain. */
static uint64_t *make_room_for_gains(struct partial_counts *partial, const struct function_counts *counts)
{
    struct set_counts *set_counts = &partial->sets[counts->set->index];
    GArray *gains = partial->set_gains;

    make_room(partial->block_gains, partial->block_gain_count + counts->tracked_count);
    if (set_counts->gain_index >= gains->len ||
        g_array_index(gains, struct set_gain, set_counts->gain_index).set != counts->set) {
        set_counts->gain_index = gains->len;
        g_array_set_size(gains, gains->len + 1);
        g_array_index(gains, struct set_gain, set_counts->gain_index).set = counts->set;
    }
    return g_array_index(gains, struct set_gain, set_counts->gain_index).metrics;
}

static inline void add_gain(struct partial_counts *partial, const struct function_counts *counts,
                            const struct tracked_count *tracked, uint64_t count, uint64_t *metrics)
{
    const struct plan *plan = counts->plan;
    const struct term *end = tracked->terms + tracked->term_count;

    for (const struct term *term = tracked->terms; term < end; term++)
        metrics[term->quantity] += count * term->amount;
    /* Terms are sorted by quantity, so instructions come first if there are any. */
    if (tracked->terms[0].quantity != METRIC_INSTRUCTIONS)
        return;
    g_array_index(partial->block_gains, struct block_gain, partial->block_gain_count++) = (struct block_gain){
        .set = counts->set,
        .module = plan->module,
        .block = &plan->module->notes->blocks[plan->function->first_block + tracked->block],
        .executions = tracked->has_executions ? count : 0,
        .instructions = count * tracked->terms[0].amount,
    };
}

/*
 * Solves a function's counters and hands out each count that has risen. `corrections` is from flow_correct(),
 * or NULL.
 */
static void solve_function(struct partial_counts *partial, struct function_counts *counts,
                           const int8_t *corrections)
{
    uint64_t *values = (void *)partial->values->data;
    uint64_t *metrics = make_room_for_gains(partial, counts);

    memcpy(values, counts->values, counts->counter_count * sizeof *values);
    flow_solve_signed(counts->plan->flow, values);
    for (uint32_t i = 0; i < counts->tracked_count; i++) {
        struct tracked_count *tracked = &counts->tracked[i];
        int64_t correction = corrections && !tracked->is_length ? corrections[tracked->block] : 0;
        int64_t count = MIN((int64_t)(values[tracked->value] + (uint64_t)correction), tracked->total);

        if (count <= tracked->handed_out)
            continue;
        add_gain(partial, counts, tracked, (uint64_t)(count - tracked->handed_out), metrics);
        tracked->handed_out = count;
    }
    counts->is_changed = false;
}

static void clear_gains(struct partial_counts *partial)
{
    partial->block_gain_count = 0;
    g_array_set_size(partial->set_gains, 0);
}

static struct gains get_gains(const struct partial_counts *partial)
{
    return (struct gains){(void *)partial->block_gains->data, partial->block_gain_count,
                          (void *)partial->set_gains->data, partial->set_gains->len};
}

struct gains partial_counts_take_gains(struct partial_counts *partial, const struct function_counts *running,
                                       uint32_t block)
{
    int8_t *corrections = (void *)partial->corrections->data;

    clear_gains(partial);
    if (running)
        flow_correct(running->plan->flow, block, corrections);
    for (guint i = 0; i < partial->changed->len; i++) {
        struct function_counts *counts = partial->changed->pdata[i];

        solve_function(partial, counts, running && counts == running ? corrections : NULL);
    }
    g_ptr_array_set_size(partial->changed, 0);
    return get_gains(partial);
}

static void add_rest(struct partial_counts *partial, const struct function_counts *counts)
{
    uint64_t *metrics = make_room_for_gains(partial, counts);

    for (uint32_t i = 0; i < counts->tracked_count; i++) {
        const struct tracked_count *tracked = &counts->tracked[i];

        if (tracked->total != tracked->handed_out)
            add_gain(partial, counts, tracked, (uint64_t)(tracked->total - tracked->handed_out), metrics);
    }
}

struct gains partial_counts_take_rest(struct partial_counts *partial, const GPtrArray *sets)
{
    clear_gains(partial);
    for (guint i = 0; i < sets->len; i++) {
        const struct set_counts *set_counts = counts_of_set(partial, sets->pdata[i]);

        for (guint j = 0; j < set_counts->function_count; j++)
            add_rest(partial, &set_counts->functions[j]);
    }
    return get_gains(partial);
}

static bool add_whole_set(struct partial_counts *partial, const struct set *set, GError **error)
{
    if (!sums_add(partial->sums, set->counters, error))
        return false;
    for (struct function_sums summed; sums_take(partial->sums, &summed);) {
        struct function_counts counts;

        open_function(partial, set, &summed, &counts);
        add_rest(partial, &counts);
        close_function(&counts);
    }
    return true;
}

bool partial_counts_total(struct partial_counts *partial, const GPtrArray *sets, struct gains *total,
                          GError **error)
{
    clear_gains(partial);
    for (guint i = 0; i < sets->len; i++) {
        if (counts_of_set(partial, sets->pdata[i])->is_selected &&
            !add_whole_set(partial, sets->pdata[i], error))
            return false;
    }
    *total = get_gains(partial);
    return true;
}
