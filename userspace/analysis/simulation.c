/*
 * Most accesses hit, so a hit must cost next to nothing. Each stretch has an agenda with the accounts of the
 * set in which it last ran. Its instructions, loads and stores are counted from its executions, when the set
 * changes, and its code is fetched line by line.
 */
#include "analysis/simulation.h"

#include <inttypes.h>

/* A batch's process and slot, or one of these. */
#define CONTEXT_NONE UINT64_MAX
#define CONTEXT_WARM_UP (UINT64_MAX - 1)

/* Adjacent instructions of a stretch that are in one locus. */
struct part {
    const struct locus *locus;
    struct account *account;
    uint32_t counts[COUNT_STATIC]; /* for each execution */
};

/* A line of code, or a reference. */
struct action {
    struct account *account; /* its part's */
    uint32_t part;
    uint16_t bytes;
    bool writes;
};

struct agenda {
    uint64_t context;
    uint64_t executions; /* that are not yet in the accounts */
    struct part *parts;
    uint32_t part_count;
    uint32_t line_count;
    struct action actions[]; /* the lines, then the references */
};

static void free_agenda(void *data)
{
    struct agenda *agenda = data;

    if (agenda)
        g_free(agenda->parts);
    g_free(agenda);
}

static void free_charge(void *data)
{
    working_set_clear(&((struct charge *)data)->account.data);
    g_free(data);
}

struct simulation *simulation_new(const struct cache_model *model, const struct grouping *grouping)
{
    struct simulation *simulation = g_new(struct simulation, 1);
    struct hierarchy *hierarchy = hierarchy_new(model);

    *simulation = (struct simulation){
        .hierarchy = hierarchy,
        .grouping = *grouping,
        .loci = pool_new(sizeof(struct locus), g_free),
        .charges = pool_new(sizeof(struct charge), free_charge),
        .warm_up = hierarchy_new_account(hierarchy),
        .agendas = g_ptr_array_new_with_free_func(free_agenda),
        .warming = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
    };
    return simulation;
}

void simulation_free(struct simulation *simulation)
{
    if (!simulation)
        return;
    hierarchy_free(simulation->hierarchy);
    pool_clear(&simulation->loci);
    pool_clear(&simulation->charges);
    working_set_clear(&simulation->warm_up.data);
    g_ptr_array_unref(simulation->agendas);
    g_array_unref(simulation->warming);
    g_free(simulation);
}

static const struct locus *find_locus(struct simulation *simulation, const struct stretch *stretch,
                                      uint64_t address)
{
    struct locus wanted = {0};

    if (grouping_has_place(&simulation->grouping))
        wanted = (struct locus){KEY((uintptr_t)stretch->build_id, stretch->function), stretch->build_id,
                                stretch->function, address};
    if (simulation->grouping.by[BY_LINE]) {
        /* Online there are no lines yet, so each instruction is a locus. */
        const struct lines *lines = stretch->module->lines;
        struct source_line source = lines ? lines_find(lines, address) : (struct source_line){0};

        wanted.key.words[2] = (uintptr_t)source.file;
        wanted.key.words[3] = lines ? source.line : address;
    }

    struct locus *locus = pool_get(&simulation->loci, wanted.key);
    *locus = wanted;
    return locus;
}

/* Makes it the last. */
static struct part *find_part(struct simulation *simulation, GArray *parts, const struct stretch *stretch,
                              uint64_t address)
{
    struct part part = {.locus = find_locus(simulation, stretch, address)};

    if (!parts->len || g_array_index(parts, struct part, parts->len - 1).locus != part.locus)
        g_array_append_val(parts, part);
    return &g_array_index(parts, struct part, parts->len - 1);
}

static void agenda_references(struct simulation *simulation, struct agenda *agenda, GArray *parts,
                              const struct stretch *stretch)
{
    for (uint32_t i = 0; i < stretch->reference_count; i++) {
        const struct reference *reference = &stretch->references[i];
        struct part *part = find_part(simulation, parts, stretch, reference->fetch->address);

        if (reference->shape == SHAPE_SINGLE) {
            part->counts[COUNT_LOADS] += reference->reads;
            part->counts[COUNT_STORES] += reference->writes;
        }
        agenda->actions[agenda->line_count + i] =
            (struct action){NULL, parts->len - 1, MAX(reference->bytes, 1), reference->writes};
    }
}

static struct agenda *agenda_new(struct simulation *simulation, const struct stretch *stretch)
{
    unsigned shift = simulation->hierarchy->line_shift;
    uint64_t first = stretch->address >> shift;
    uint32_t lines = stretch->size ? ((stretch->address + stretch->size - 1) >> shift) - first + 1 : 0;
    struct agenda *agenda =
        g_malloc0(sizeof *agenda + (lines + stretch->reference_count) * sizeof(struct action));
    GArray *parts = g_array_new(FALSE, FALSE, sizeof(struct part));

    for (uint32_t i = 0, line = 0; i < stretch->fetch_count; i++) {
        const struct fetch *fetch = &stretch->fetches[i];

        find_part(simulation, parts, stretch, fetch->address)->counts[COUNT_INSTRUCTIONS] +=
            fetch->kind != METRIC_NOP;
        for (; line < lines && first + line <= (fetch->address + fetch->length - 1) >> shift; line++)
            agenda->actions[line].part = parts->len - 1;
    }
    agenda->context = CONTEXT_NONE;
    agenda->line_count = parts->len ? lines : 0;
    agenda_references(simulation, agenda, parts, stretch);
    agenda->part_count = parts->len;
    agenda->parts = (struct part *)g_array_free(parts, FALSE);
    return agenda;
}

static void settle(struct agenda *agenda)
{
    for (uint32_t i = 0; agenda->executions && i < agenda->part_count; i++) {
        for (int count = 0; count < COUNT_STATIC; count++)
            agenda->parts[i].account->counts[count] += agenda->executions * agenda->parts[i].counts[count];
    }
    agenda->executions = 0;
}

static struct account *find_account(struct simulation *simulation, uint64_t context,
                                    const struct locus *locus)
{
    if (context == CONTEXT_WARM_UP)
        return &simulation->warm_up;

    struct charge *charge = pool_get(&simulation->charges, KEY(context, (uintptr_t)locus));
    if (!charge->locus)
        *charge = (struct charge){charge->key, context >> 32, (uint32_t)context, locus,
                                  hierarchy_new_account(simulation->hierarchy)};
    return &charge->account;
}

G_GNUC_NO_INLINE static struct agenda *prepare(struct simulation *simulation, const struct stretch *stretch,
                                               uint64_t context)
{
    struct agenda **agenda = (struct agenda **)&simulation->agendas->pdata[stretch->index];

    if (!*agenda)
        *agenda = agenda_new(simulation, stretch);
    settle(*agenda);
    (*agenda)->context = context;

    struct part *parts = (*agenda)->parts;
    for (uint32_t i = 0; i < (*agenda)->part_count; i++)
        parts[i].account = find_account(simulation, context, parts[i].locus);
    for (uint32_t i = 0; i < (*agenda)->line_count + stretch->reference_count; i++)
        (*agenda)->actions[i].account = parts[(*agenda)->actions[i].part].account;
    return *agenda;
}

/* The lines of a range that are still to be touched. */
struct sweep {
    const struct action *action;
    uint64_t line;
    uint64_t lines;
};

static bool start_sweep(const struct turn *turn, const struct reference *reference, const uint64_t *words,
                        struct sweep *sweep)
{
    uint64_t *counts = sweep->action->account->counts;
    uint64_t address = words[0] & ADDRESS_MASK, elements = words[1];

    if (elements > SIMULATION_MAX_RANGE / sweep->action->bytes)
        return false;
    sweep->line = turn_line(turn, address);
    if (elements && !reference->is_unknown)
        sweep->lines = turn_span(turn, address, elements * sweep->action->bytes) + 1;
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
                turn_touch(turn, sweep->line + done, sweep->action->writes, sweep->action->account);
        }
    }
}

/* Returns the words that follow the stretch's, or NULL if a range is too long. */
G_GNUC_NO_INLINE static const uint64_t *run_with_ranges(struct turn *turn, const struct stretch *stretch,
                                                        const struct action *actions, const uint64_t *words)
{
    const struct reference *references = stretch->references;

    for (uint32_t i = 0; i < stretch->reference_count;) {
        const struct fetch *fetch = references[i].fetch;
        struct sweep sweeps[2] = {0};

        if (references[i].shape == SHAPE_SINGLE) {
            if (!references[i].is_unknown)
                turn_access(turn, *words, actions[i].bytes, actions[i].writes, actions[i].account);
            words++;
            i++;
            continue;
        }
        for (int j = 0; j < 2 && i < stretch->reference_count && references[i].fetch == fetch &&
                        references[i].shape != SHAPE_SINGLE;
             j++, i++, words += 2) {
            sweeps[j].action = &actions[i];
            if (!start_sweep(turn, &references[i], words, &sweeps[j]))
                return NULL;
        }
        run_sweeps(turn, sweeps);
    }
    return words;
}

/* Some steps of a batch. */
struct run {
    struct core *core;
    uint32_t process;
    uint64_t context;
    const struct step *steps;
    const struct step *end;
};

/* Returns as run_with_ranges() does. */
static const uint64_t *run_steps(struct simulation *simulation, struct run run, const uint64_t *words)
{
    struct agenda **agendas = (struct agenda **)simulation->agendas->pdata;
    struct turn turn = turn_begin(run.core, run.process);

    for (const struct step *step = run.steps; step < run.end && words; step++) {
        const struct stretch *stretch = step->stretch;
        struct agenda *agenda = agendas[stretch->index];

        if (G_UNLIKELY(!agenda || agenda->context != run.context))
            agenda = prepare(simulation, stretch, run.context);
        agenda->executions++;

        const struct action *action = agenda->actions, *references = action + agenda->line_count;
        for (uint64_t line = turn_line(&turn, stretch->address + step->bias); action < references; action++)
            turn_fetch(&turn, line++, action->account);
        if (G_UNLIKELY(!stretch->is_plain)) {
            struct turn spilled = turn;

            words = run_with_ranges(&spilled, stretch, references, words);
            turn.clock = spilled.clock;
            continue;
        }
        for (const struct action *end = references + stretch->reference_count; action < end; action++)
            turn_access(&turn, *words++, action->bytes, action->writes, action->account);
    }
    turn_end(&turn);
    return words;
}

/* Returns the first step that counts. A range is taken for one access. */
static const struct step *spend_warm_up(struct simulation *simulation, const struct reference_batch *batch)
{
    if (batch->stream >= simulation->warming->len)
        g_array_set_size(simulation->warming, batch->stream + 1);

    uint64_t *left = &g_array_index(simulation->warming, uint64_t, batch->stream);
    const struct step *step = batch->steps;
    if (batch->gap == TRACE_AFTER_WINDOW || batch->gap == TRACE_AFTER_LOSS) {
        *left = simulation->hierarchy->model.warm_up;
        simulation->gaps++;
    }
    for (; *left && step < batch->steps + batch->step_count; step++) {
        for (uint32_t i = 0; i < step->stretch->reference_count; i++) {
            const struct reference *reference = &step->stretch->references[i];

            *left -= MIN(*left, (uint64_t)reference->reads + reference->writes);
        }
    }
    return step;
}

bool simulation_take(void *data, const struct reference_batch *batch, GError **error)
{
    struct simulation *simulation = data;
    struct core *core = hierarchy_core(simulation->hierarchy, batch->stream);
    const struct step *warm = spend_warm_up(simulation, batch);
    struct run warm_up = {core, batch->process, CONTEXT_WARM_UP, batch->steps, warm};
    struct run rest = {core, batch->process, (uint64_t)batch->process << 32 | batch->slot, warm,
                       batch->steps + batch->step_count};

    if (simulation->agendas->len < batch->stretch_count)
        g_ptr_array_set_size(simulation->agendas, (gint)batch->stretch_count);
    return run_steps(simulation, rest, run_steps(simulation, warm_up, batch->words)) ||
           fail(error, DBMBPF_ERROR_LIMIT,
                "the trace has a copy of more than %" PRIu64 " GiB, which is the limit; if the program made "
                "none, it has overwritten its trace",
                SIMULATION_MAX_RANGE >> 30);
}

void simulation_finish(struct simulation *simulation)
{
    for (guint i = 0; i < simulation->agendas->len; i++) {
        if (simulation->agendas->pdata[i])
            settle(simulation->agendas->pdata[i]);
    }
}
