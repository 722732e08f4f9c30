/*
 * Most accesses hit, so a hit must cost next to nothing. Each stretch has an agenda with the accounts of the
 * set in which it last ran. Its instructions, loads and stores are counted from its executions, when the set
 * changes, and its code is fetched line by line.
 */
#include "analysis/cachesim/simulation.h"

#include <inttypes.h>

/* In place of a batch's slot, which has 16 bits. */
#define SLOT_WARM_UP 0x10000
/* So many lines are fetched without a loop. A shorter stretch repeats its last. */
#define USUAL_LINES 2

/* Adjacent instructions of a stretch that are in one locus. */
struct part {
    const struct locus *locus;
    struct account *account;
    uint32_t counts[COUNT_STATIC]; /* for each execution */
};

struct block_plan {
    /* What it was last prepared for: */
    uint64_t context;
    uint64_t bias;
    uint64_t executions;   /* that are not yet in the accounts */
    struct data_site *end; /* of `accesses` */
    bool is_usual;         /* the stretch is plain, and `lines` has all of its */
    struct code_line lines[USUAL_LINES];
    struct code_line *more_lines;
    uint32_t line_count;
    uint32_t part_count;
    struct part *parts;
    uint32_t *owners; /* the part of each reference, and then of each line */
    struct data_site accesses[];
};

/* Some steps of a batch. */
struct run {
    struct core *core;
    uint32_t process;
    uint32_t slot;
    const struct trace_step *steps;
    const struct trace_step *end;
};

static void free_block_plan(void *data)
{
    struct block_plan *block_plan = data;

    if (!block_plan)
        return;
    g_free(block_plan->more_lines);
    g_free(block_plan->parts);
    g_free(block_plan->owners);
    g_free(block_plan);
}

static void free_charge(void *data)
{
    working_set_clear(&((struct charge *)data)->account.data);
    g_free(data);
}

struct cache_simulation *simulation_new(const struct cache_model *model, const struct grouping *grouping)
{
    struct cache_simulation *simulation = g_new(struct cache_simulation, 1);
    struct hierarchy *hierarchy = hierarchy_new(model);

    *simulation = (struct cache_simulation){
        .hierarchy = hierarchy,
        .grouping = *grouping,
        .loci = keyed_list_new(sizeof(struct locus), g_free),
        .charges = keyed_list_new(sizeof(struct charge), free_charge),
        .warm_up = hierarchy_new_account(hierarchy),
        .block_plans = g_ptr_array_new_with_free_func(free_block_plan),
        .warming = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
    };
    return simulation;
}

void simulation_free(struct cache_simulation *simulation)
{
    if (!simulation)
        return;
    hierarchy_free(simulation->hierarchy);
    keyed_list_clear(&simulation->loci);
    keyed_list_clear(&simulation->charges);
    working_set_clear(&simulation->warm_up.data);
    g_ptr_array_unref(simulation->block_plans);
    g_array_unref(simulation->warming);
    g_free(simulation);
}

static const struct locus *find_locus(struct cache_simulation *simulation, const struct subblock *subblock,
                                      uint64_t address)
{
    struct locus wanted = {0};

    if (grouping_has_place(&simulation->grouping))
        wanted = (struct locus){KEY((uintptr_t)subblock->identity, subblock->function), subblock->identity,
                                subblock->function, address};
    if (simulation->grouping.by[BY_LINE]) {
        /* Online there are no lines yet, so each instruction is a locus. */
        const struct lines *lines = subblock->module ? subblock->module->lines : NULL;
        struct source_line source = lines ? lines_find(lines, address) : (struct source_line){0};

        wanted.key.words[2] = (uintptr_t)source.file;
        wanted.key.words[3] = lines ? source.line : address;
    }

    struct locus *locus = keyed_list_get(&simulation->loci, wanted.key);
    *locus = wanted;
    return locus;
}

/* Makes it the last. */
static struct part *find_part(struct cache_simulation *simulation, GArray *parts,
                              const struct subblock *subblock, uint64_t address)
{
    struct part part = {.locus = find_locus(simulation, subblock, address)};

    if (!parts->len || g_array_index(parts, struct part, parts->len - 1).locus != part.locus)
        g_array_append_val(parts, part);
    return &g_array_index(parts, struct part, parts->len - 1);
}

static void block_plan_references(struct cache_simulation *simulation, struct block_plan *block_plan,
                                  GArray *parts, const struct subblock *subblock)
{
    for (uint32_t i = 0; i < subblock->reference_count; i++) {
        const struct reference *reference = &subblock->references[i];
        struct part *part = find_part(simulation, parts, subblock, reference->fetch->address);

        if (reference->shape == SHAPE_SINGLE) {
            part->counts[COUNT_LOADS] += reference->reads;
            part->counts[COUNT_STORES] += reference->writes;
        }
        block_plan->owners[i] = parts->len - 1;
    }
}

static struct block_plan *block_plan_new(struct cache_simulation *simulation, const struct subblock *subblock)
{
    unsigned shift = simulation->hierarchy->line_shift;
    uint64_t first = subblock->address >> shift;
    uint32_t lines =
        subblock->fetch_count ? ((subblock->address + subblock->size - 1) >> shift) - first + 1 : 0;
    struct block_plan *block_plan =
        g_malloc0(sizeof *block_plan + subblock->reference_count * sizeof(struct data_site));
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct part));

    block_plan->end = block_plan->accesses + subblock->reference_count;
    block_plan->is_usual = subblock->is_plain && lines && lines <= USUAL_LINES;
    block_plan->more_lines = block_plan->is_usual ? NULL : g_new(struct code_line, lines);
    block_plan->line_count = lines;
    block_plan->owners = g_new0(uint32_t, subblock->reference_count + lines);
    for (uint32_t i = 0, line = 0; i < subblock->fetch_count; i++) {
        const struct fetch *fetch = &subblock->fetches[i];

        find_part(simulation, parts, subblock, fetch->address)->counts[COUNT_INSTRUCTIONS] +=
            fetch->kind != METRIC_NOP;
        for (; line < lines && first + line <= (fetch->address + fetch->length - 1) >> shift; line++)
            block_plan->owners[subblock->reference_count + line] = parts->len - 1;
    }
    block_plan_references(simulation, block_plan, parts, subblock);
    block_plan->part_count = parts->len;
    block_plan->parts = (struct part *)g_array_free(parts, FALSE);
    return block_plan;
}

static void settle(struct block_plan *block_plan)
{
    for (uint32_t i = 0; block_plan->executions && i < block_plan->part_count; i++) {
        for (int count = 0; count < COUNT_STATIC; count++)
            block_plan->parts[i].account->counts[count] +=
                block_plan->executions * block_plan->parts[i].counts[count];
    }
    block_plan->executions = 0;
}

static struct account *find_account(struct cache_simulation *simulation, const struct run *run,
                                    const struct locus *locus)
{
    if (run->slot == SLOT_WARM_UP)
        return &simulation->warm_up;

    struct charge *charge = simulation->last_charge;
    if (charge && charge->locus == locus && charge->process == run->process && charge->slot == run->slot)
        return &charge->account;
    charge = simulation->last_charge =
        keyed_list_get(&simulation->charges, KEY(run->process, run->slot, (uintptr_t)locus));
    if (!charge->locus)
        *charge = (struct charge){charge->key, run->process, run->slot, locus,
                                  hierarchy_new_account(simulation->hierarchy)};
    return &charge->account;
}

static uint64_t context_of(const struct run *run)
{
    return (uint64_t)run->process << 32 | run->core->number * 2 * SLOT_WARM_UP | run->slot;
}

G_GNUC_NO_INLINE static struct block_plan *prepare(struct cache_simulation *simulation, const struct run *run,
                                                   const struct trace_step *step)
{
    const struct subblock *subblock = step->subblock;
    struct block_plan *block_plan = simulation->block_plans->pdata[subblock->index];
    struct turn turn = turn_begin(run->core, run->process);

    if (!block_plan)
        block_plan = simulation->block_plans->pdata[subblock->index] = block_plan_new(simulation, subblock);
    settle(block_plan);
    block_plan->context = context_of(run);
    block_plan->bias = step->bias;
    for (struct part *part = block_plan->parts; part < block_plan->parts + block_plan->part_count; part++)
        part->account = find_account(simulation, run, part->locus);

    const uint32_t *owner = block_plan->owners;
    for (uint32_t i = 0; i < subblock->reference_count; i++)
        block_plan->accesses[i] =
            turn_plan_access(&turn, MAX(subblock->references[i].bytes, 1), subblock->references[i].writes,
                             block_plan->parts[*owner++].account);

    struct code_line *lines = block_plan->is_usual ? block_plan->lines : block_plan->more_lines;
    for (uint32_t i = 0; i < block_plan->line_count; i++)
        lines[i] = turn_plan_fetch(&turn, turn_line(&turn, subblock->address + step->bias) + i,
                                   block_plan->parts[*owner++].account);
    if (block_plan->line_count == 1)
        block_plan->lines[1] = block_plan->lines[0];
    return block_plan;
}

/* The lines of a range that are still to be touched. */
struct sweep {
    const struct data_site *access;
    uint64_t line;
    uint64_t lines;
};

static bool start_sweep(const struct turn *turn, const struct reference *reference, const uint64_t *words,
                        struct sweep *sweep)
{
    uint64_t *counts = sweep->access->account->counts;
    uint64_t address = words[0] & ADDRESS_MASK, elements = words[1], bytes = MAX(reference->bytes, 1);

    if (elements > SIMULATION_MAX_RANGE / bytes)
        return false;
    sweep->line = turn_line(turn, address);
    if (elements && !reference->is_unknown)
        sweep->lines =
            ((address + elements * bytes - 1) >> turn->line_shift) - (address >> turn->line_shift) + 1;
    if (reference->shape == SHAPE_COPIED) {
        counts[COUNT_COPIED_LINES] += sweep->lines;
    } else {
        counts[COUNT_LOADS] += reference->reads * elements;
        counts[COUNT_STORES] += reference->writes * elements;
    }
    return true;
}

/* A source and its destination advance together. */
static void run_sweeps(struct turn *turn, struct sweep *sweeps)
{
    for (uint64_t done = 0; done < MAX(sweeps[0].lines, sweeps[1].lines); done++) {
        for (const struct sweep *sweep = sweeps; sweep < sweeps + 2; sweep++) {
            if (done < sweep->lines)
                turn->clock = core_touch(turn->core, sweep->access, sweep->line + done, turn->clock);
        }
    }
}

/* Returns the words that follow the stretch's, or NULL if a range is too long. */
G_GNUC_NO_INLINE static const uint64_t *run_with_ranges(struct turn *turn, const struct subblock *subblock,
                                                        const struct data_site *accesses,
                                                        const uint64_t *words)
{
    const struct reference *references = subblock->references;

    for (uint32_t i = 0; i < subblock->reference_count;) {
        const struct fetch *fetch = references[i].fetch;
        struct sweep sweeps[2] = {0};

        if (references[i].shape == SHAPE_SINGLE) {
            if (!references[i].is_unknown)
                turn_access(turn, &accesses[i], *words);
            words++;
            i++;
            continue;
        }
        for (int j = 0; j < 2 && i < subblock->reference_count && references[i].fetch == fetch &&
                        references[i].shape != SHAPE_SINGLE;
             j++, i++, words += 2) {
            sweeps[j].access = &accesses[i];
            if (!start_sweep(turn, &references[i], words, &sweeps[j]))
                return NULL;
        }
        run_sweeps(turn, sweeps);
    }
    return words;
}

/* Returns as run_with_ranges() does. */
static const uint64_t *run_steps(struct cache_simulation *simulation, const struct run *run,
                                 const uint64_t *words)
{
    struct block_plan **block_plans = (struct block_plan **)simulation->block_plans->pdata;
    struct turn turn = turn_begin(run->core, run->process);
    uint64_t context = context_of(run);

    for (const struct trace_step *step = run->steps; step < run->end; step++) {
        struct block_plan *block_plan = block_plans[step->subblock->index];

        if (G_UNLIKELY(!block_plan || block_plan->context != context || block_plan->bias != step->bias))
            block_plan = prepare(simulation, run, step);
        block_plan->executions++;
        if (G_LIKELY(block_plan->is_usual)) {
            turn_fetch(&turn, &block_plan->lines[0]);
            turn_fetch(&turn, &block_plan->lines[1]);
        } else {
            for (uint32_t i = 0; i < block_plan->line_count; i++)
                turn_fetch(&turn, &block_plan->more_lines[i]);
            if (!step->subblock->is_plain) {
                struct turn spilled = turn;

                if (!(words = run_with_ranges(&spilled, step->subblock, block_plan->accesses, words)))
                    return NULL;
                turn.clock = spilled.clock;
                continue;
            }
        }
        for (const struct data_site *access = block_plan->accesses, *end = block_plan->end; access < end;
             access++)
            turn_access(&turn, access, *words++);
    }
    turn_end(&turn);
    return words;
}

/* Returns the first step that counts. A range is taken for one access. */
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
    struct run warm_up = {core, batch->process, SLOT_WARM_UP, batch->steps, warm};
    struct run rest = {core, batch->process, batch->slot, warm, batch->steps + batch->step_count};

    if (simulation->block_plans->len < batch->subblock_count)
        g_ptr_array_set_size(simulation->block_plans, (gint)batch->subblock_count);

    const uint64_t *words = run_steps(simulation, &warm_up, batch->words);
    return (words && run_steps(simulation, &rest, words)) ||
           fail(error, DBMBPF_ERROR_LIMIT,
                "the trace has a copy of more than %" PRIu64 " GiB, which is the limit; if the program made "
                "none, it has overwritten its trace",
                SIMULATION_MAX_RANGE >> 30);
}

void simulation_finish(struct cache_simulation *simulation)
{
    for (guint i = 0; i < simulation->block_plans->len; i++) {
        if (simulation->block_plans->pdata[i])
            settle(simulation->block_plans->pdata[i]);
    }
}
