#include "analysis/counts/sums.h"

#include "layout/clock.h"
#include "recording/sparse.h"

#include <math.h>
#include <string.h>

/* Where one function's counters are, in its module's section and in its module's table. */
struct function_counters {
    uint32_t first_counter; /* in the module's section of counters */
    uint32_t counter_count;
    uint32_t clock_words; /* words after the counters that hold no counts: see struct clock_face */
    uint32_t offset;      /* of its first counter in the table's arrays */
    bool is_summed;       /* it is in the list `summed` */
    bool has_worths;      /* its part of the table's `worths` is filled in */
};

/* What one unit of a counter stands for. */
struct counter_worth {
    double retired; /* instructions, as a processor counts them */
    double indirect_calls;
    bool is_length;   /* it sums lengths at a site, so a unit of it is not an increment */
    bool is_unrolled; /* it is in an unrolled loop, where one increment counts several rounds */
};

/*
 * The sums for one module. The arrays hold the functions' counters end to end. They leave out the gaps
 * between functions' counters, which a damaged note could make huge.
 */
struct module_table {
    const struct module *module;
    /* In the order of the notes' `by_counter`. An index here is a *rank*. */
    struct function_counters *functions;
    uint32_t size; /* of the arrays */
    uint64_t *counts;
    uint64_t *unexplained; /* points to the count in struct sums */
    bool has_unexplained;
    /* Made when first needed: */
    struct components *components;
    struct counter_worth *worths;
};

struct summed_function {
    struct module_table *table;
    uint32_t rank;
};

struct sums {
    struct planner *planner;
    GPtrArray *tables; /* by the module's index */
    GArray *summed;    /* of struct summed_function: the functions that have sums in this round */
    guint taken;       /* how many of those sums_take() has given */
    bool weighted;
    uint64_t unexplained;
};

/*
 * Goes through the stored counters of one module in one set, and finds the function of each. They are stored
 * sparsely, in the order of their indexes.
 */
struct counter_iterator {
    struct module_table *table;
    struct sparse_reader reader;
    uint32_t rank;
    struct function_counters *function;
    uint32_t index; /* of the current counter in the table's arrays */
};

static void leave_out(struct module_table *table)
{
    table->has_unexplained = true;
    ++*table->unexplained;
}

static struct module_table *module_table_new(const struct module *module, struct sums *sums)
{
    struct module_table *table = g_new0(struct module_table, 1);
    uint32_t count = module->notes ? module->notes->by_counter_count : 0;

    table->module = module;
    table->unexplained = &sums->unexplained;
    table->functions = g_new0(struct function_counters, count);
    for (uint32_t i = 0; i < count; i++) {
        const struct function *function = &module->notes->functions[module->notes->by_counter[i]];

        table->functions[i] = (struct function_counters){.first_counter = function->first_counter,
                                                         .counter_count = function->counter_count,
                                                         .offset = table->size};
        if (function->has_clock)
            table->functions[i].clock_words =
                sizeof(struct clock_face) / sizeof(uint64_t) + function->counter_count;
        table->size += function->counter_count;
    }
    table->counts = g_new0(uint64_t, table->size);
    return table;
}

static void module_table_free(void *data)
{
    struct module_table *table = data;

    g_free(table->functions);
    g_free(table->counts);
    g_free(table->components);
    g_free(table->worths);
    g_free(table);
}

struct sums *sums_new(const struct recording *recording, struct planner *planner)
{
    struct sums *sums = g_new0(struct sums, 1);

    sums->planner = planner;
    sums->tables = g_ptr_array_new_with_free_func(module_table_free);
    sums->summed = g_array_new(FALSE, FALSE, sizeof(struct summed_function));
    for (guint i = 0; i < recording->modules->len; i++)
        g_ptr_array_add(sums->tables, module_table_new(recording->modules->pdata[i], sums));
    return sums;
}

void sums_free(struct sums *sums)
{
    if (!sums)
        return;
    g_ptr_array_unref(sums->tables);
    g_array_unref(sums->summed);
    g_free(sums);
}

static inline struct counter_iterator iterator_start(const struct sums *sums, const struct counters *counters)
{
    struct module_table *table = sums->tables->pdata[counters->module->index];
    struct counter_iterator iterator = {.table = table, .function = table->functions};

    if (table->size) {
        struct address_range section = table->module->notes->module.counters;

        iterator.reader = sparse_start(counters->values, (section.end - section.start) / sizeof(uint64_t));
    } else if (g_bytes_get_size(counters->values)) {
        leave_out(table);
    }
    return iterator;
}

/* Returns the rank of the last function, from rank `low` on, whose counters start at or before `counter`. */
static uint32_t find_rank(const struct module_table *table, uint32_t low, uint64_t counter)
{
    uint32_t high = table->module->notes->by_counter_count;

    /*
     * The function is usually near, so look ahead in doubling steps first. A binary search of the whole
     * module would miss the cache at every step.
     */
    for (uint32_t step = 1; step < high - low; low += step, step *= 2) {
        if (counter < table->functions[low + step].first_counter) {
            high = low + step;
            break;
        }
    }
    while (low + 1 < high) {
        uint32_t middle = low + (high - low) / 2;

        if (table->functions[middle].first_counter <= counter)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static inline bool holds_counter(const struct function_counters *counters, uint64_t counter)
{
    return counter - counters->first_counter < counters->counter_count;
}

/* Moves to the next counter that belongs to a function. Returns false at the end, or at malformed data. */
__attribute__((always_inline)) static inline bool iterator_next(struct counter_iterator *iterator)
{
    while (sparse_next(&iterator->reader)) {
        if (!holds_counter(iterator->function, iterator->reader.index)) {
            iterator->rank = find_rank(iterator->table, iterator->rank, iterator->reader.index);
            iterator->function = &iterator->table->functions[iterator->rank];
        }
        if (holds_counter(iterator->function, iterator->reader.index)) {
            iterator->index = iterator->function->offset +
                              (uint32_t)(iterator->reader.index - iterator->function->first_counter);
            return true;
        }
        if (iterator->reader.index - iterator->function->first_counter - iterator->function->counter_count >=
            iterator->function->clock_words)
            leave_out(iterator->table);
    }
    return false;
}

static bool iterator_check(const struct counter_iterator *iterator, GError **error)
{
    return cursor_check(&iterator->reader.cursor, "a set of counters", error);
}

static inline void note_summed(struct sums *sums, const struct counter_iterator *iterator)
{
    if (!iterator->function->is_summed)
        g_array_append_vals(sums->summed, &(struct summed_function){iterator->table, iterator->rank}, 1);
    iterator->function->is_summed = true;
}

bool sums_add(struct sums *sums, const struct counters *list, GError **error)
{
    sums->weighted = false;
    for (; list; list = list->next) {
        struct counter_iterator iterator = iterator_start(sums, list);

        while (iterator_next(&iterator)) {
            note_summed(sums, &iterator);
            iterator.table->counts[iterator.index] += iterator.reader.value;
        }
        if (!iterator_check(&iterator, error))
            return false;
    }
    return true;
}

bool sums_add_weighted(struct sums *sums, const struct counters *list, const struct components *weight,
                       GError **error)
{
    sums->weighted = true;
    for (; list; list = list->next) {
        struct counter_iterator iterator = iterator_start(sums, list);

        if (!iterator.table->components)
            iterator.table->components = g_new0(struct components, iterator.table->size);
        while (iterator_next(&iterator)) {
            note_summed(sums, &iterator);
            components_add(&iterator.table->components[iterator.index], weight,
                           (double)(int64_t)iterator.reader.value);
        }
        if (!iterator_check(&iterator, error))
            return false;
    }
    return true;
}

static void clear_sums(const struct sums *sums, struct summed_function function)
{
    struct function_counters *counters = &function.table->functions[function.rank];

    counters->is_summed = false;
    if (sums->weighted)
        memset(function.table->components + counters->offset, 0,
               counters->counter_count * sizeof(struct components));
    else
        memset(function.table->counts + counters->offset, 0, counters->counter_count * sizeof(uint64_t));
}

/* Returns NULL, and notes that counters were left out, if the function's note is damaged. */
static struct plan *plan_of(const struct sums *sums, struct module_table *table, uint32_t rank)
{
    struct plan *plan =
        planner_get(sums->planner, table->module, table->module->notes->by_counter[rank], NULL);

    if (!plan)
        leave_out(table);
    return plan;
}

bool sums_take(struct sums *sums, struct function_sums *summed)
{
    do {
        if (sums->taken)
            clear_sums(sums, g_array_index(sums->summed, struct summed_function, sums->taken - 1));
        if (sums->taken == sums->summed->len) {
            g_array_set_size(sums->summed, sums->taken = 0);
            return false;
        }

        struct summed_function function = g_array_index(sums->summed, struct summed_function, sums->taken++);
        uint32_t offset = function.table->functions[function.rank].offset;
        *summed = (struct function_sums){
            .plan = plan_of(sums, function.table, function.rank),
            .counts = function.table->counts + offset,
            .components = sums->weighted ? function.table->components + offset : NULL,
        };
    } while (!summed->plan);
    return true;
}

uint64_t sums_unexplained(const struct sums *sums)
{
    return sums->unexplained;
}

bool sums_has_unexplained(const struct sums *sums, const struct module *module)
{
    return ((const struct module_table *)sums->tables->pdata[module->index])->has_unexplained;
}

static void find_counter_kinds(const struct notes *notes, const struct function *function,
                               struct counter_worth *worths)
{
    for (uint32_t i = 0; i < function->block_count; i++) {
        const struct block *block = &notes->blocks[function->first_block + i];

        for (uint32_t j = block->first_site; j < block->first_site + block->site_count; j++) {
            if (notes->sites[j].counter != NO_COUNTER)
                worths[notes->sites[j].counter].is_length = true;
            else if (notes->sites[j].kind == NOTE_SITE_UNROLLED && block->counter != NO_COUNTER)
                worths[block->counter].is_unrolled = true;
        }
    }
}

/* Works out what a unit of each counter of the iterator's current function stands for. */
static void find_worths(struct sums *sums, const struct counter_iterator *iterator)
{
    const struct plan *plan = plan_of(sums, iterator->table, iterator->rank);

    iterator->function->has_worths = true;
    if (!plan)
        return;

    g_autofree double *retired = g_new0(double, flow_value_count(plan->flow));
    g_autofree double *indirect_calls = g_new0(double, flow_value_count(plan->flow));
    struct counter_worth *worths = iterator->table->worths + iterator->function->offset;
    const struct term *term = plan->terms;
    for (uint32_t i = 0; i < plan->contribution_count; i++) {
        for (uint32_t j = 0; j < plan->contributions[i].term_count; j++, term++) {
            retired[plan->contributions[i].value] += metric_retired(term->quantity) * (double)term->amount;
            if (term->quantity == METRIC_INDIRECT_CALL)
                indirect_calls[plan->contributions[i].value] += (double)term->amount;
        }
    }
    flow_weigh_counters(plan->flow, retired);
    flow_weigh_counters(plan->flow, indirect_calls);
    for (uint32_t i = 0; i < iterator->function->counter_count; i++)
        worths[i] = (struct counter_worth){.retired = retired[i], .indirect_calls = indirect_calls[i]};
    find_counter_kinds(plan->module->notes, plan->function, worths);
}

bool sums_measure(struct sums *sums, const struct counters *list, struct twin_work *work, GError **error)
{
    for (; list; list = list->next) {
        struct counter_iterator iterator = iterator_start(sums, list);

        if (!iterator.table->worths)
            iterator.table->worths = g_new0(struct counter_worth, iterator.table->size);
        while (iterator_next(&iterator)) {
            const struct counter_worth *worth = &iterator.table->worths[iterator.index];
            double value = (double)(int64_t)iterator.reader.value;

            if (!iterator.function->has_worths)
                find_worths(sums, &iterator);
            work->retired += worth->retired * value;
            work->indirect_calls += worth->indirect_calls * value;
            if (worth->is_unrolled) {
                work->unrolled_rounds += fabs(value);
            } else if (!worth->is_length) {
                work->increments += fabs(value);
                work->squared_increments += value * value;
            }
        }
        if (!iterator_check(&iterator, error))
            return false;
    }
    return true;
}
