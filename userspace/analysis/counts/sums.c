#include "analysis/counts/sums.h"

#include "layout/clock.h"
#include "recording/sparse.h"

#include <math.h>
#include <string.h>

/* Where one function's counters are, among its module's slots and in its module's table. */
struct function_slots {
    uint32_t first_slot; /* in the module's section of counters */
    uint32_t slot_count;
    uint32_t clock_slots; /* slots after the counters that hold no counts: see struct clock_face */
    uint32_t offset;      /* of its first counter in the table's arrays */
    bool is_summed;       /* it is in the list `summed` */
    bool has_worths;      /* its part of the table's `worths` is filled in */
};

/* What one unit of a counter stands for. */
struct slot_worth {
    double retired; /* instructions, as a processor counts them */
    double indirect_calls;
    bool is_length;   /* it sums lengths at a site, so a unit of it is not an increment */
    bool is_unrolled; /* it is in an unrolled loop, where one increment counts several rounds */
};

/*
 * The sums for one module. The arrays hold the functions' counters end to end. They leave out the gaps
 * between functions' slots, which a damaged note could make huge.
 */
struct module_table {
    const struct module *module;
    struct function_slots *functions; /* in the order of the notes' `by_slot`; an index here is a *rank* */
    uint32_t size;                    /* of the arrays */
    uint64_t *counts;
    uint64_t *unexplained; /* points to the count in struct sums */
    bool has_unexplained;
    /* Made when first needed: */
    struct components *components;
    struct slot_worth *worths;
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
 * sparsely, in the order of their slots.
 */
struct slot_iterator {
    struct module_table *table;
    struct sparse_reader reader;
    uint32_t rank;
    struct function_slots *slots;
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
    uint32_t count = module->notes ? module->notes->by_slot_count : 0;

    table->module = module;
    table->unexplained = &sums->unexplained;
    table->functions = g_new0(struct function_slots, count);
    for (uint32_t i = 0; i < count; i++) {
        const struct function *function = &module->notes->functions[module->notes->by_slot[i]];

        table->functions[i] = (struct function_slots){
            .first_slot = function->first_slot, .slot_count = function->slot_count, .offset = table->size};
        if (function->has_clock)
            table->functions[i].clock_slots =
                sizeof(struct clock_face) / sizeof(uint64_t) + function->slot_count;
        table->size += function->slot_count;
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

static inline struct slot_iterator iterator_start(const struct sums *sums, const struct counters *counters)
{
    struct module_table *table = sums->tables->pdata[counters->module->index];
    struct slot_iterator iterator = {.table = table, .slots = table->functions};

    if (table->size) {
        struct address_range section = table->module->notes->module.counters;

        iterator.reader = sparse_start(counters->slots, (section.end - section.start) / sizeof(uint64_t));
    } else if (g_bytes_get_size(counters->slots)) {
        leave_out(table);
    }
    return iterator;
}

/* Returns the rank of the last function, from rank `low` on, whose slots start at or before `slot`. */
static uint32_t find_rank(const struct module_table *table, uint32_t low, uint64_t slot)
{
    uint32_t high = table->module->notes->by_slot_count;

    /*
     * The function is usually near, so look ahead in doubling steps first. A binary search of the whole
     * module would miss the cache at every step.
     */
    for (uint32_t step = 1; step < high - low; low += step, step *= 2) {
        if (slot < table->functions[low + step].first_slot) {
            high = low + step;
            break;
        }
    }
    while (low + 1 < high) {
        uint32_t middle = low + (high - low) / 2;

        if (table->functions[middle].first_slot <= slot)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static inline bool slots_hold(const struct function_slots *slots, uint64_t slot)
{
    return slot - slots->first_slot < slots->slot_count;
}

/* Moves to the next counter that belongs to a function. Returns false at the end, or at malformed data. */
__attribute__((always_inline)) static inline bool iterator_next(struct slot_iterator *iterator)
{
    while (sparse_next(&iterator->reader)) {
        if (!slots_hold(iterator->slots, iterator->reader.index)) {
            iterator->rank = find_rank(iterator->table, iterator->rank, iterator->reader.index);
            iterator->slots = &iterator->table->functions[iterator->rank];
        }
        if (slots_hold(iterator->slots, iterator->reader.index)) {
            iterator->index =
                iterator->slots->offset + (uint32_t)(iterator->reader.index - iterator->slots->first_slot);
            return true;
        }
        if (iterator->reader.index - iterator->slots->first_slot - iterator->slots->slot_count >=
            iterator->slots->clock_slots)
            leave_out(iterator->table);
    }
    return false;
}

static bool iterator_check(const struct slot_iterator *iterator, GError **error)
{
    return cursor_check(&iterator->reader.cursor, "a set of counters", error);
}

static inline void note_summed(struct sums *sums, const struct slot_iterator *iterator)
{
    if (!iterator->slots->is_summed)
        g_array_append_vals(sums->summed, &(struct summed_function){iterator->table, iterator->rank}, 1);
    iterator->slots->is_summed = true;
}

bool sums_add(struct sums *sums, const struct counters *list, GError **error)
{
    sums->weighted = false;
    for (; list; list = list->next) {
        struct slot_iterator iterator = iterator_start(sums, list);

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
        struct slot_iterator iterator = iterator_start(sums, list);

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
    struct function_slots *slots = &function.table->functions[function.rank];

    slots->is_summed = false;
    if (sums->weighted)
        memset(function.table->components + slots->offset, 0, slots->slot_count * sizeof(struct components));
    else
        memset(function.table->counts + slots->offset, 0, slots->slot_count * sizeof(uint64_t));
}

/* Returns NULL, and notes that counters were left out, if the function's note is damaged. */
static struct plan *plan_of(const struct sums *sums, struct module_table *table, uint32_t rank)
{
    struct plan *plan = planner_get(sums->planner, table->module, table->module->notes->by_slot[rank], NULL);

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

static void find_slot_kinds(const struct notes *notes, const struct function *function,
                            struct slot_worth *worths)
{
    for (uint32_t i = 0; i < function->block_count; i++) {
        const struct block *block = &notes->blocks[function->first_block + i];

        for (uint32_t j = block->first_site; j < block->first_site + block->site_count; j++) {
            if (notes->sites[j].slot != NO_SLOT)
                worths[notes->sites[j].slot].is_length = true;
            else if (notes->sites[j].kind == NOTE_SITE_UNROLLED && block->slot != NO_SLOT)
                worths[block->slot].is_unrolled = true;
        }
    }
}

/* Works out what a unit of each counter of the iterator's current function stands for. */
static void find_worths(struct sums *sums, const struct slot_iterator *iterator)
{
    const struct plan *plan = plan_of(sums, iterator->table, iterator->rank);

    iterator->slots->has_worths = true;
    if (!plan)
        return;

    g_autofree double *retired = g_new0(double, flow_value_count(plan->flow));
    g_autofree double *indirect_calls = g_new0(double, flow_value_count(plan->flow));
    struct slot_worth *worths = iterator->table->worths + iterator->slots->offset;
    const struct term *term = plan->terms;
    for (uint32_t i = 0; i < plan->contribution_count; i++) {
        for (uint32_t j = 0; j < plan->contributions[i].term_count; j++, term++) {
            retired[plan->contributions[i].value] += metric_retired(term->quantity) * (double)term->amount;
            if (term->quantity == METRIC_INDIRECT_CALL)
                indirect_calls[plan->contributions[i].value] += (double)term->amount;
        }
    }
    flow_weigh_slots(plan->flow, retired);
    flow_weigh_slots(plan->flow, indirect_calls);
    for (uint32_t i = 0; i < iterator->slots->slot_count; i++)
        worths[i] = (struct slot_worth){.retired = retired[i], .indirect_calls = indirect_calls[i]};
    find_slot_kinds(plan->module->notes, plan->function, worths);
}

bool sums_measure(struct sums *sums, const struct counters *list, struct twin_work *work, GError **error)
{
    for (; list; list = list->next) {
        struct slot_iterator iterator = iterator_start(sums, list);

        if (!iterator.table->worths)
            iterator.table->worths = g_new0(struct slot_worth, iterator.table->size);
        while (iterator_next(&iterator)) {
            const struct slot_worth *worth = &iterator.table->worths[iterator.index];
            double value = (double)(int64_t)iterator.reader.value;

            if (!iterator.slots->has_worths)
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
