#include "analysis/counts/plan.h"

#include "analysis/mix/departure.h"

#include <string.h>

struct plan_builder {
    struct planner *planner;
    struct plan *plan;
    GArray *contributions;
    GArray *terms;
    GArray *shares;
    /* The open contribution, to which instructions are being added, and its amounts so far: */
    struct contribution contribution;
    uint64_t amounts[QUANTITY_COUNT];
};

/*
 * A translated function may be in several fragments and several parts, and in a merge also in several copies.
 * So its code is known by its address, and not by where its note is. The two words are for a key.
 */
static struct key identify_code(const struct place *place)
{
    const struct module *module = place->module;

    if (!module || !place->function)
        return KEY(module ? (uintptr_t)module->path : 0);
    if (!module->whole)
        return KEY((uintptr_t)place->function, (uintptr_t)place->block);
    struct address_range code = place->block ? place->block->code : place->function->code;

    return KEY((uintptr_t)module->whole, code.start ^ (place->block ? (code.end - code.start) << 40 : 0));
}

struct key place_function_key(const struct place *place)
{
    return identify_code(&(struct place){.module = place->module, .function = place->function});
}

/* Fills in a place and its key, without looking for it among the planner's places. */
static struct place describe_place(const struct grouping *grouping, const struct module *module,
                                   const struct block *block, const struct share *share)
{
    struct place place = {.is_code = grouping_has_place(grouping)};

    if (grouping->by[BY_MODULE] || grouping_has_function(grouping))
        place.module = module;
    if (grouping_has_function(grouping))
        place.function = &module->notes->functions[block->function];
    if (grouping->by[BY_BLOCK])
        place.block = block;
    if (grouping_has_source(grouping) && share)
        place.source = lines_find(module->lines, share->address);
    if (!grouping->by[BY_LINE])
        place.source.line = 0;
    if (grouping->by[BY_OP] && share)
        place.op = share->op;

    const struct key code = identify_code(&place);
    place.key = KEY(code.words[0], code.words[1], (uintptr_t)place.source.file,
                    (uint64_t)place.source.line << 32 | place.op);
    if (grouping->by[BY_SITE] && share && share->transfer) {
        place.site = share->address;
        place.transfer = share->transfer;
        place.has_cti_patch = share->has_cti_patch;
        place.key = KEY(code.words[0], place.site, true);
    }
    if (grouping->of_instructions && share && share->counter != NO_COUNTER) {
        place.site = share->address;
        place.key = KEY(code.words[0], code.words[1], place.site, true);
    }
    return place;
}

static struct place *get_place(struct planner *planner, struct place wanted)
{
    struct place *place = keyed_list_get(&planner->places, wanted.key);

    wanted.sum_number = place->sum_number;
    *place = wanted;
    return place;
}

struct place *planner_place(struct planner *planner, const struct module *module, const struct block *block,
                            const struct share *share)
{
    return get_place(planner, describe_place(planner->grouping, module, block, share));
}

struct place *planner_place_of_foreign(struct planner *planner, const struct ticks *ticks)
{
    return get_place(planner, (struct place){.key = foreign_key(ticks), .foreign = ticks, .is_code = true});
}

/* Adds the open contribution to the plan, with a term for each amount that is not 0. */
static void close_contribution(struct plan_builder *builder)
{
    struct term terms[QUANTITY_COUNT];
    uint16_t count = 0;

    if (!builder->contribution.place)
        return;
    for (unsigned i = 0; i < QUANTITY_COUNT; i++) {
        terms[count] = (struct term){i, builder->amounts[i]};
        count += builder->amounts[i] != 0;
    }
    builder->contribution.term_count = count;
    g_array_append_vals(builder->terms, terms, count);
    g_array_append_val(builder->contributions, builder->contribution);
    memset(builder->amounts, 0, sizeof builder->amounts);
}

/* Opens a contribution for an instruction's place and `value`, unless the open one has both already. */
static void begin_contribution(struct plan_builder *builder, const struct block *block,
                               const struct share *share, uint32_t value)
{
    struct place wanted = describe_place(builder->planner->grouping, builder->plan->module, block, share);
    struct place *place = builder->contribution.place;
    bool same_place = place && memcmp(&place->key, &wanted.key, sizeof wanted.key) == 0;

    if (same_place && builder->contribution.value == value)
        return;
    close_contribution(builder);
    builder->contribution = (struct contribution){
        .place = same_place ? place : get_place(builder->planner, wanted),
        .value = value,
        .block =
            (uint32_t)(block - builder->plan->module->notes->blocks) - builder->plan->function->first_block,
    };
}

/*
 * Finds the edge that is followed when the conditional branch at the end of a block is taken. It leads to a
 * block, or out of the function if the branch is a tail call. Returns false for a branch in inline assembly,
 * which the compiler does not see, so that the block has only one way out.
 */
static bool find_taken_edge(const struct notes *notes, const struct block *block, uint32_t *taken)
{
    bool falls = false, exits = false;

    for (uint32_t i = block->first_edge; i < block->first_edge + block->edge_count; i++) {
        enum note_edge_kind kind = notes->edges[i].kind;

        if (kind == NOTE_EDGE_TAKEN || kind == NOTE_EDGE_EXIT)
            *taken = i;
        if (kind == NOTE_EDGE_TAKEN)
            return true;
        falls |= kind == NOTE_EDGE_FALL;
        exits |= kind == NOTE_EDGE_EXIT;
    }
    return falls && exits;
}

/*
 * Counts a conditional branch as decided in the open contribution, which must be the branch's. Then adds a
 * contribution that counts it as taken once for each pass along the taken edge.
 */
static void add_direction(struct plan_builder *builder, const struct block *block, const struct share *branch)
{
    uint32_t edge = 0;

    if (!find_taken_edge(builder->plan->module->notes, block, &edge))
        return;
    builder->amounts[QUANTITY_DECIDED]++;
    begin_contribution(builder, block, branch, flow_value_of_edge(builder->plan->flow, edge));
    builder->amounts[QUANTITY_TAKEN]++;
}

/* The open contribution must be the transfer's. A conditional tail call departs only when it is taken. */
static void add_departure(struct plan_builder *builder, const struct block *block,
                          const struct share *transfer)
{
    const struct module *module = builder->plan->module;
    enum departure departure = departure_of(module->notes, module->code, block, transfer);
    uint32_t edge = 0;

    if (departure == DEPARTURE_NONE)
        return;
    if (transfer->transfer == METRIC_COND && find_taken_edge(module->notes, block, &edge))
        begin_contribution(builder, block, transfer, flow_value_of_edge(builder->plan->flow, edge));
    builder->amounts[QUANTITY_UNCOUNTED_CALLS] += departure == DEPARTURE_OTHER;
    builder->amounts[QUANTITY_POINTER_CALLS] += departure == DEPARTURE_POINTER;
}

static void add_block(struct plan_builder *builder, uint32_t index)
{
    const struct module *module = builder->plan->module;
    const struct block *block = &module->notes->blocks[builder->plan->function->first_block + index];
    bool exact = mix_of_block(module->notes, module->code, block, builder->shares);
    bool splits_blocks = grouping_splits_blocks(builder->planner->grouping);
    uint32_t executions = flow_value_of_block(builder->plan->flow, index);
    bool has_directions = builder->planner->grouping->of_transfers;
    bool first = true;

    /* Even a block that cannot be decoded at all must show in a row. */
    if (!exact && builder->shares->len == 0) {
        struct share nothing = {.address = block->code.start, .counter = NO_COUNTER};

        g_array_append_val(builder->shares, nothing);
    }
    for (guint i = 0; i < builder->shares->len; i++) {
        const struct share *share = &g_array_index(builder->shares, struct share, i);
        bool per_execution = share->counter == NO_COUNTER;
        uint32_t value = per_execution ? executions : share->counter;

        if (i == 0 || splits_blocks || value != builder->contribution.value)
            begin_contribution(builder, block, share, value);
        builder->contribution.inexact |= !exact;
        for (int metric = 0; metric < METRIC_COUNT; metric++)
            builder->amounts[metric] += share->amounts[metric];
        if (per_execution && first && builder->planner->grouping->by[BY_BLOCK]) {
            builder->amounts[QUANTITY_EXECUTIONS] = 1;
            first = false;
        }
        if (has_directions && share->transfer == METRIC_COND && share->ends_block)
            add_direction(builder, block, share);
        if (share->transfer && !module->whole)
            add_departure(builder, block, share);
    }
}

static void decode(struct planner *planner, struct plan *plan)
{
    struct plan_builder builder = {
        .planner = planner,
        .plan = plan,
        .contributions = g_array_set_size(planner->contributions, 0),
        .terms = g_array_set_size(planner->terms, 0),
        .shares = planner->shares,
    };

    for (uint32_t i = 0; i < plan->function->block_count; i++)
        add_block(&builder, i);
    if (grouping_has_whole_functions(planner->grouping)) {
        begin_contribution(&builder, &plan->module->notes->blocks[plan->function->first_block], NULL,
                           flow_value_of_calls(plan->flow));
        builder.amounts[QUANTITY_CALLS] = 1;
    }
    close_contribution(&builder);
    plan->contribution_count = builder.contributions->len;
    plan->contributions =
        g_memdup2(builder.contributions->data, builder.contributions->len * sizeof(struct contribution));
    /* A spare term keeps `terms` from being NULL in a plan whose contributions have none. */
    g_array_append_vals(builder.terms, &(struct term){0}, 1);
    plan->terms = g_memdup2(builder.terms->data, builder.terms->len * sizeof(struct term));
}

struct plan *planner_get(struct planner *planner, const struct module *module, uint32_t function,
                         GError **error)
{
    struct plan **plans = planner->of_modules->pdata[module->index];

    if (plans[function])
        return plans[function];

    const struct function *note = &module->notes->functions[function];
    struct flow *flow = flow_new(module->notes, note, error);
    if (!flow)
        return NULL;

    struct plan *plan = g_new0(struct plan, 1);
    plan->module = module;
    plan->function = note;
    plan->flow = flow;
    decode(planner, plan);
    flow_forget_edges(flow);
    g_ptr_array_add(planner->plans, plan);
    plans[function] = plan;
    return plan;
}

static void free_plan(void *data)
{
    struct plan *plan = data;

    flow_free(plan->flow);
    g_free(plan->contributions);
    g_free(plan->terms);
    g_free(plan);
}

struct planner *planner_new(const struct recording *recording, const struct grouping *grouping)
{
    struct planner *planner = g_new(struct planner, 1);

    planner->grouping = grouping;
    planner->contributions = g_array_new(FALSE, FALSE, sizeof(struct contribution));
    planner->terms = g_array_new(FALSE, FALSE, sizeof(struct term));
    planner->shares = g_array_new(FALSE, FALSE, sizeof(struct share));
    planner->places = keyed_list_new(sizeof(struct place), g_free);
    planner->plans = g_ptr_array_new_with_free_func(free_plan);
    planner->of_modules = g_ptr_array_new_with_free_func(g_free);
    planner_extend(planner, recording);
    return planner;
}

void planner_extend(struct planner *planner, const struct recording *recording)
{
    for (guint i = planner->of_modules->len; i < recording->modules->len; i++) {
        const struct module *module = recording->modules->pdata[i];
        size_t count = module->notes ? module->notes->function_count : 0;

        g_ptr_array_add(planner->of_modules, g_new0(struct plan *, count));
    }
}

void planner_free(struct planner *planner)
{
    if (!planner)
        return;
    g_ptr_array_unref(planner->of_modules);
    g_ptr_array_unref(planner->plans);
    keyed_list_clear(&planner->places);
    g_array_unref(planner->contributions);
    g_array_unref(planner->terms);
    g_array_unref(planner->shares);
    g_free(planner);
}
