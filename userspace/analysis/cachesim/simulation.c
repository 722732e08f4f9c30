#include "analysis/cachesim/simulation.h"

#include <inttypes.h>

/* Stands for the warm-up where a set's slot would be. Real slots have 16 bits. */
#define SLOT_WARM_UP 0x10000
/* Consecutive steps of a batch, and where they run. */
struct step_range {
    struct core *core;
    uint32_t process;
    uint32_t slot;
    const struct trace_step *steps;
    const struct trace_step *end;
};

static void free_result(void *data)
{
    working_set_clear(&((struct located_stats *)data)->stats.working_set);
    g_free(data);
}

struct cache_simulation *simulation_new(const struct cache_config *model, const struct grouping *grouping)
{
    struct cache_simulation *simulation = g_new(struct cache_simulation, 1);
    struct hierarchy *hierarchy = hierarchy_new(model);

    *simulation = (struct cache_simulation){
        .hierarchy = hierarchy,
        .locations = {*grouping, keyed_list_new(sizeof(struct code_location), g_free)},
        .results = keyed_list_new(sizeof(struct located_stats), free_result),
        .warm_up = hierarchy_new_stats(hierarchy),
        .plans = g_ptr_array_new_with_free_func((GDestroyNotify)subblock_plan_free),
        .warming = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
    };
    return simulation;
}

void simulation_free(struct cache_simulation *simulation)
{
    if (!simulation)
        return;
    hierarchy_free(simulation->hierarchy);
    keyed_list_clear(&simulation->locations.list);
    keyed_list_clear(&simulation->results);
    working_set_clear(&simulation->warm_up.working_set);
    g_ptr_array_unref(simulation->plans);
    g_array_unref(simulation->warming);
    g_free(simulation);
}

static struct cache_stats *find_stats(struct cache_simulation *simulation, const struct step_range *run,
                                      const struct code_location *location)
{
    if (run->slot == SLOT_WARM_UP)
        return &simulation->warm_up;

    struct located_stats *result = simulation->last_result;
    if (result && result->location == location && result->process == run->process &&
        result->slot == run->slot)
        return &result->stats;
    result = simulation->last_result =
        keyed_list_get(&simulation->results, KEY(run->process, run->slot, (uintptr_t)location));
    if (!result->location)
        *result = (struct located_stats){result->key, run->process, run->slot, location,
                                         hierarchy_new_stats(simulation->hierarchy)};
    return &result->stats;
}

static uint64_t context_of(const struct step_range *run)
{
    return (uint64_t)run->process << 32 | run->core->number * 2 * SLOT_WARM_UP | run->slot;
}

/* Points a step's plan, which is made if need be, at the stats, the core and the addresses of these steps. */
G_GNUC_NO_INLINE static struct subblock_plan *
bind_plan(struct cache_simulation *simulation, const struct step_range *run, const struct trace_step *step)
{
    const struct subblock *subblock = step->subblock;
    struct subblock_plan *plan = simulation->plans->pdata[subblock->index];
    struct timeslice slice = timeslice_begin(run->core, run->process);

    if (!plan)
        plan = simulation->plans->pdata[subblock->index] =
            subblock_plan_new(&simulation->locations, subblock, slice.line_shift);
    subblock_plan_flush(plan);
    plan->context = context_of(run);
    plan->bias = step->bias;
    for (struct plan_part *part = plan->parts; part < plan->parts + plan->part_count; part++)
        part->stats = find_stats(simulation, run, part->location);

    const uint32_t *part_index = plan->part_indexes;
    for (uint32_t i = 0; i < subblock->reference_count; i++)
        plan->accesses[i] =
            timeslice_plan_access(&slice, MAX(subblock->references[i].bytes, 1),
                                  subblock->references[i].writes, plan->parts[*part_index++].stats);

    struct code_line *lines = plan->is_usual ? plan->lines : plan->more_lines;
    for (uint32_t i = 0; i < plan->line_count; i++)
        lines[i] = timeslice_plan_fetch(&slice, timeslice_line(&slice, subblock->address + step->bias) + i,
                                        plan->parts[*part_index++].stats);
    if (plan->line_count == 1)
        plan->lines[1] = plan->lines[0];
    return plan;
}

/* The lines that a range covers. */
struct line_range {
    const struct data_access *access;
    uint64_t line;
    uint64_t lines;
};

/* Finds the lines of a range, and counts its accesses. Returns false if it is too long. */
static bool find_lines(const struct timeslice *slice, const struct reference *reference,
                       const uint64_t *words, struct line_range *range)
{
    uint64_t *counts = range->access->stats->counts;
    uint64_t address = words[0] & ADDRESS_MASK, elements = words[1], bytes = MAX(reference->bytes, 1);

    if (elements > SIMULATION_MAX_RANGE / bytes)
        return false;
    range->line = timeslice_line(slice, address);
    if (elements && !reference->is_unknown)
        range->lines =
            ((address + elements * bytes - 1) >> slice->line_shift) - (address >> slice->line_shift) + 1;
    if (reference->shape == SHAPE_COPIED) {
        counts[COUNT_COPIED_LINES] += range->lines;
    } else {
        counts[COUNT_LOADS] += reference->reads * elements;
        counts[COUNT_STORES] += reference->writes * elements;
    }
    return true;
}

/* Touches the lines of two ranges alternately, as a copy does with its source and its destination. */
static void touch_ranges(struct timeslice *slice, struct line_range *ranges)
{
    for (uint64_t done = 0; done < MAX(ranges[0].lines, ranges[1].lines); done++) {
        for (const struct line_range *range = ranges; range < ranges + 2; range++) {
            if (done < range->lines)
                slice->clock = core_touch(slice->core, range->access, range->line + done, slice->clock);
        }
    }
}

/*
 * The slow path, for a subblock that has ranges or unknown addresses. Returns the words after the subblock's,
 * or NULL if a range is too long.
 */
G_GNUC_NO_INLINE static const uint64_t *run_with_ranges(struct timeslice *slice,
                                                        const struct subblock *subblock,
                                                        const struct data_access *accesses,
                                                        const uint64_t *words)
{
    const struct reference *references = subblock->references;

    for (uint32_t i = 0; i < subblock->reference_count;) {
        const struct fetch *fetch = references[i].fetch;
        struct line_range ranges[2] = {0};

        if (references[i].shape == SHAPE_SINGLE) {
            if (!references[i].is_unknown)
                timeslice_access(slice, &accesses[i], *words);
            words++;
            i++;
            continue;
        }
        for (int j = 0; j < 2 && i < subblock->reference_count && references[i].fetch == fetch &&
                        references[i].shape != SHAPE_SINGLE;
             j++, i++, words += 2) {
            ranges[j].access = &accesses[i];
            if (!find_lines(slice, &references[i], words, &ranges[j]))
                return NULL;
        }
        touch_ranges(slice, ranges);
    }
    return words;
}

/* The inner loop. Returns the words after those of the steps, or NULL if a range is too long. */
static const uint64_t *run_steps(struct cache_simulation *simulation, const struct step_range *run,
                                 const uint64_t *words)
{
    struct subblock_plan **plans = (struct subblock_plan **)simulation->plans->pdata;
    struct timeslice slice = timeslice_begin(run->core, run->process);
    uint64_t context = context_of(run);

    for (const struct trace_step *step = run->steps; step < run->end; step++) {
        struct subblock_plan *plan = plans[step->subblock->index];

        if (G_UNLIKELY(!plan || plan->context != context || plan->bias != step->bias))
            plan = bind_plan(simulation, run, step);
        plan->executions++;
        if (G_LIKELY(plan->is_usual)) {
            timeslice_fetch(&slice, &plan->lines[0]);
            timeslice_fetch(&slice, &plan->lines[1]);
        } else {
            for (uint32_t i = 0; i < plan->line_count; i++)
                timeslice_fetch(&slice, &plan->more_lines[i]);
            if (!step->subblock->is_plain) {
                /* Passing the address of the original would keep it out of registers in the whole loop. */
                struct timeslice spilled = slice;

                if (!(words = run_with_ranges(&spilled, step->subblock, plan->accesses, words)))
                    return NULL;
                slice.clock = spilled.clock;
                continue;
            }
        }
        for (const struct data_access *access = plan->accesses, *end = plan->end; access < end; access++)
            timeslice_access(&slice, access, *words++);
    }
    timeslice_end(&slice);
    return words;
}

/*
 * After a gap the caches hold the wrong lines, so the thread's next accesses only warm them up. Returns the
 * batch's first step after the warm-up. A range counts as one access here.
 */
static const struct trace_step *spend_warm_up(struct cache_simulation *simulation,
                                              const struct reference_batch *batch)
{
    if (batch->stream >= simulation->warming->len)
        g_array_set_size(simulation->warming, batch->stream + 1);

    uint64_t *left = &g_array_index(simulation->warming, uint64_t, batch->stream);
    const struct trace_step *step = batch->steps;
    if (batch->gap == TRACE_AFTER_WINDOW || batch->gap == TRACE_AFTER_LOSS) {
        *left = simulation->hierarchy->model.warm_up;
        simulation->gaps++;
    }
    for (; *left && step < batch->steps + batch->step_count; step++) {
        for (uint32_t i = 0; i < step->subblock->reference_count; i++) {
            const struct reference *reference = &step->subblock->references[i];

            *left -= MIN(*left, (uint64_t)reference->reads + reference->writes);
        }
    }
    return step;
}

bool simulation_take(void *data, const struct reference_batch *batch, GError **error)
{
    struct cache_simulation *simulation = data;
    struct core *core = hierarchy_core(simulation->hierarchy, batch->stream);
    const struct trace_step *warm = spend_warm_up(simulation, batch);
    struct step_range warm_up = {core, batch->process, SLOT_WARM_UP, batch->steps, warm};
    struct step_range rest = {core, batch->process, batch->slot, warm, batch->steps + batch->step_count};

    if (simulation->plans->len < batch->subblock_count)
        g_ptr_array_set_size(simulation->plans, (gint)batch->subblock_count);

    const uint64_t *words = run_steps(simulation, &warm_up, batch->words);
    return (words && run_steps(simulation, &rest, words)) ||
           fail(error, DBMBPF_ERROR_LIMIT,
                "the trace has a copy of more than %" PRIu64 " GiB, which is the limit; if the program made "
                "none, it has overwritten its trace",
                SIMULATION_MAX_RANGE >> 30);
}

void simulation_finish(struct cache_simulation *simulation)
{
    for (guint i = 0; i < simulation->plans->len; i++) {
        if (simulation->plans->pdata[i])
            subblock_plan_flush(simulation->plans->pdata[i]);
    }
}
