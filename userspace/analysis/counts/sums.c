#include "analysis/counts/sums.h"

#include "layout/clock.h"
#include "recording/sparse.h"

#include <math.h>
#include <string.h>

/* A function's slots. Sheets leave out the gaps between them, which a note can make as large as it likes. */
struct span {
    uint32_t first_slot;
    uint32_t slot_count;
    uint32_t clock_slots; /* follow those, and are no counts: see struct clock_face */
    uint32_t offset;      /* in the sheet's arrays */
    bool summed;
    bool valued;
};

/* What one unit of a slot stands for. */
struct worth {
    double retired;
    double indirect_calls;
    bool is_length;
    bool is_unrolled;
};

struct sheet {
    const struct module *module;
    struct span *spans; /* in the order of the notes' `by_slot` */
    uint32_t size;
    uint64_t *counts;
    uint64_t *unexplained; /* the count for all sheets */
    bool has_unexplained;
    /* Made when first needed: */
    struct lanes *lanes;
    struct worth *worths;
};

struct mark {
    struct sheet *sheet;
    uint32_t rank;
};

struct sums {
    struct planner *planner;
    GPtrArray *sheets; /* by module */
    GArray *marks;     /* of the spans that hold sums */
    guint taken;
    bool weighted;
    uint64_t unexplained;
};

struct walk {
    struct sheet *sheet;
    struct sparse_reader reader;
    uint32_t rank;
    struct span *span;
    uint32_t index; /* of the entry in hand, in the sheet's arrays */
};

static void leave_out(struct sheet *sheet)
{
    sheet->has_unexplained = true;
    ++*sheet->unexplained;
}

static struct sheet *sheet_new(const struct module *module, struct sums *sums)
{
    struct sheet *sheet = g_new0(struct sheet, 1);
    uint32_t count = module->notes ? module->notes->by_slot_count : 0;

    sheet->module = module;
    sheet->unexplained = &sums->unexplained;
    sheet->spans = g_new0(struct span, count);
    for (uint32_t i = 0; i < count; i++) {
        const struct function *function = &module->notes->functions[module->notes->by_slot[i]];

        sheet->spans[i] = (struct span){
            .first_slot = function->first_slot, .slot_count = function->slot_count, .offset = sheet->size};
        if (function->has_clock)
            sheet->spans[i].clock_slots = sizeof(struct clock_face) / sizeof(uint64_t) + function->slot_count;
        sheet->size += function->slot_count;
    }
    sheet->counts = g_new0(uint64_t, sheet->size);
    return sheet;
}

static void sheet_free(void *data)
{
    struct sheet *sheet = data;

    g_free(sheet->spans);
    g_free(sheet->counts);
    g_free(sheet->lanes);
    g_free(sheet->worths);
    g_free(sheet);
}

struct sums *sums_new(const struct recording *recording, struct planner *planner)
{
    struct sums *sums = g_new0(struct sums, 1);

    sums->planner = planner;
    sums->sheets = g_ptr_array_new_with_free_func(sheet_free);
    sums->marks = g_array_new(FALSE, FALSE, sizeof(struct mark));
    for (guint i = 0; i < recording->modules->len; i++)
        g_ptr_array_add(sums->sheets, sheet_new(recording->modules->pdata[i], sums));
    return sums;
}

void sums_free(struct sums *sums)
{
    if (!sums)
        return;
    g_ptr_array_unref(sums->sheets);
    g_array_unref(sums->marks);
    g_free(sums);
}

static inline struct walk walk_start(const struct sums *sums, const struct counters *counters)
{
    struct sheet *sheet = sums->sheets->pdata[counters->module->index];
    struct walk walk = {.sheet = sheet, .span = sheet->spans};

    if (sheet->size) {
        struct address_range section = sheet->module->notes->module.counters;

        walk.reader = sparse_start(counters->slots, (section.end - section.start) / sizeof(uint64_t));
    } else if (g_bytes_get_size(counters->slots)) {
        leave_out(sheet);
    }
    return walk;
}

/* The rank of the last function, from `low` on, whose slots start at or before `slot`. */
static uint32_t find_rank(const struct sheet *sheet, uint32_t low, uint64_t slot)
{
    uint32_t high = sheet->module->notes->by_slot_count;

    /* It is seldom far, and a search of the whole would miss the cache at every step. */
    for (uint32_t step = 1; step < high - low; low += step, step *= 2) {
        if (slot < sheet->spans[low + step].first_slot) {
            high = low + step;
            break;
        }
    }
    while (low + 1 < high) {
        uint32_t middle = low + (high - low) / 2;

        if (sheet->spans[middle].first_slot <= slot)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static inline bool span_holds(const struct span *span, uint64_t slot)
{
    return slot - span->first_slot < span->slot_count;
}

__attribute__((always_inline)) static inline bool walk_next(struct walk *walk)
{
    while (sparse_next(&walk->reader)) {
        if (!span_holds(walk->span, walk->reader.index)) {
            walk->rank = find_rank(walk->sheet, walk->rank, walk->reader.index);
            walk->span = &walk->sheet->spans[walk->rank];
        }
        if (span_holds(walk->span, walk->reader.index)) {
            walk->index = walk->span->offset + (uint32_t)(walk->reader.index - walk->span->first_slot);
            return true;
        }
        if (walk->reader.index - walk->span->first_slot - walk->span->slot_count >= walk->span->clock_slots)
            leave_out(walk->sheet);
    }
    return false;
}

static bool walk_check(const struct walk *walk, GError **error)
{
    return cursor_check(&walk->reader.cursor, "a set of counters", error);
}

static inline void mark(struct sums *sums, const struct walk *walk)
{
    if (!walk->span->summed)
        g_array_append_vals(sums->marks, &(struct mark){walk->sheet, walk->rank}, 1);
    walk->span->summed = true;
}

bool sums_add(struct sums *sums, const struct counters *list, GError **error)
{
    sums->weighted = false;
    for (; list; list = list->next) {
        struct walk walk = walk_start(sums, list);

        while (walk_next(&walk)) {
            mark(sums, &walk);
            walk.sheet->counts[walk.index] += walk.reader.value;
        }
        if (!walk_check(&walk, error))
            return false;
    }
    return true;
}

bool sums_add_weighted(struct sums *sums, const struct counters *list, const struct lanes *weight,
                       GError **error)
{
    sums->weighted = true;
    for (; list; list = list->next) {
        struct walk walk = walk_start(sums, list);

        if (!walk.sheet->lanes)
            walk.sheet->lanes = g_new0(struct lanes, walk.sheet->size);
        while (walk_next(&walk)) {
            mark(sums, &walk);
            lanes_add(&walk.sheet->lanes[walk.index], weight, (double)(int64_t)walk.reader.value);
        }
        if (!walk_check(&walk, error))
            return false;
    }
    return true;
}

static void clear_span(const struct sums *sums, struct mark mark)
{
    struct span *span = &mark.sheet->spans[mark.rank];

    span->summed = false;
    if (sums->weighted)
        memset(mark.sheet->lanes + span->offset, 0, span->slot_count * sizeof(struct lanes));
    else
        memset(mark.sheet->counts + span->offset, 0, span->slot_count * sizeof(uint64_t));
}

/* NULL if its counters do not determine its blocks, which only a damaged note can cause. */
static struct plan *plan_of(const struct sums *sums, struct sheet *sheet, uint32_t rank)
{
    struct plan *plan = planner_get(sums->planner, sheet->module, sheet->module->notes->by_slot[rank], NULL);

    if (!plan)
        leave_out(sheet);
    return plan;
}

bool sums_take(struct sums *sums, struct summed *summed)
{
    do {
        if (sums->taken)
            clear_span(sums, g_array_index(sums->marks, struct mark, sums->taken - 1));
        if (sums->taken == sums->marks->len) {
            g_array_set_size(sums->marks, sums->taken = 0);
            return false;
        }

        struct mark mark = g_array_index(sums->marks, struct mark, sums->taken++);
        uint32_t offset = mark.sheet->spans[mark.rank].offset;
        *summed = (struct summed){
            .plan = plan_of(sums, mark.sheet, mark.rank),
            .counts = mark.sheet->counts + offset,
            .lanes = sums->weighted ? mark.sheet->lanes + offset : NULL,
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
    return ((const struct sheet *)sums->sheets->pdata[module->index])->has_unexplained;
}

static void mark_kinds(const struct notes *notes, const struct function *function, struct worth *worths)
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

static void value_span(struct sums *sums, const struct walk *walk)
{
    const struct plan *plan = plan_of(sums, walk->sheet, walk->rank);

    walk->span->valued = true;
    if (!plan)
        return;

    g_autofree double *retired = g_new0(double, flow_value_count(plan->flow));
    g_autofree double *indirect_calls = g_new0(double, flow_value_count(plan->flow));
    struct worth *worths = walk->sheet->worths + walk->span->offset;
    const struct term *term = plan->terms;
    for (uint32_t i = 0; i < plan->piece_count; i++) {
        for (uint32_t j = 0; j < plan->pieces[i].term_count; j++, term++) {
            retired[plan->pieces[i].count] += metric_retired(term->tally) * (double)term->amount;
            if (term->tally == METRIC_INDIRECT_CALL)
                indirect_calls[plan->pieces[i].count] += (double)term->amount;
        }
    }
    flow_trace_back(plan->flow, retired);
    flow_trace_back(plan->flow, indirect_calls);
    for (uint32_t i = 0; i < walk->span->slot_count; i++)
        worths[i] = (struct worth){.retired = retired[i], .indirect_calls = indirect_calls[i]};
    mark_kinds(plan->module->notes, plan->function, worths);
}

bool sums_measure(struct sums *sums, const struct counters *list, struct twin_work *work, GError **error)
{
    for (; list; list = list->next) {
        struct walk walk = walk_start(sums, list);

        if (!walk.sheet->worths)
            walk.sheet->worths = g_new0(struct worth, walk.sheet->size);
        while (walk_next(&walk)) {
            const struct worth *worth = &walk.sheet->worths[walk.index];
            double value = (double)(int64_t)walk.reader.value;

            if (!walk.span->valued)
                value_span(sums, &walk);
            work->retired += worth->retired * value;
            work->indirect_calls += worth->indirect_calls * value;
            if (worth->is_unrolled) {
                work->unrolled_rounds += fabs(value);
            } else if (!worth->is_length) {
                work->increments += fabs(value);
                work->squared_increments += value * value;
            }
        }
        if (!walk_check(&walk, error))
            return false;
    }
    return true;
}
