#include "analysis/trace/decode_plan.h"

#include "analysis/mix/mix.h"
#include "analysis/trace/prune.h"

#define MAX_CALLEES (VARIABLE_SCRATCH - VARIABLE_CALLEE)

/*
 * Where a plan's part of each array starts. The arrays move as they grow, so plans get pointers only at the
 * end.
 */
struct array_starts {
    uint32_t operations, rules, references, fetches;
};

struct plan_compiler {
    const struct notes *notes;
    const struct function *function;
    const uint8_t *code; /* the function's */
    struct decode_plan *compiled;
    GArray *operations, *rules, *references, *fetches;
    GArray *reference_fetches;   /* for each reference, the index of its fetch */
    GArray *rule_references;     /* for each rule, the index of its reference */
    struct array_starts *starts; /* for each record plan */
    struct operation_writer writer;
    struct record_plan *plan; /* the one that is being made */
    uint32_t next_record;
    /* About the block that is being compiled: */
    const struct site *site, *sites_end;  /* those that are still to come */
    const struct site *conditional_sites; /* those of a conditional call of memcpy */
    bool is_exact;                        /* false if inline assembly branches inside it */
    uint32_t callees;                     /* TRACE_OTHER_CALLEE captures so far, for the coming call */
    struct instruction repeating;         /* see start_repeating() */
    uint32_t repeating_fetch;
};

static uint32_t count_records(const struct notes *notes, const struct block *block)
{
    uint32_t count = 1;

    for (uint32_t i = 0; i < block->site_count; i++)
        count += notes->sites[block->first_site + i].kind == NOTE_SITE_RECORD;
    return count;
}

static void start_plan(struct plan_compiler *compiler, uint32_t index, uint64_t address, uint8_t tag)
{
    compiler->plan = &compiler->compiled->plans[index];
    compiler->plan->tag = tag;
    compiler->plan->subblock.address = address;
    compiler->starts[index] = (struct array_starts){compiler->operations->len, compiler->rules->len,
                                                    compiler->references->len, compiler->fetches->len};
}

static void finish_plan(struct plan_compiler *compiler)
{
    struct record_plan *plan = compiler->plan;

    writer_flush(&compiler->writer);
    plan->operation_count =
        compiler->operations->len - compiler->starts[plan - compiler->compiled->plans].operations;
}

static void add_reference(struct plan_compiler *compiler, struct reference reference, uint32_t fetch,
                          struct formula address)
{
    g_array_append_val(compiler->references, reference);
    g_array_append_val(compiler->reference_fetches, fetch);
    compiler->plan->subblock.reference_count++;
    compiler->plan->word_count++;
    writer_emit(&compiler->writer, address);
}

/* Makes the last reference a range of `count` elements. See struct range_rule for the other arguments. */
static void add_count(struct plan_compiler *compiler, struct formula count, unsigned unless,
                      bool is_executions)
{
    struct range_rule rule = {NULL, compiler->plan->word_count++, (uint8_t)unless, is_executions};
    uint32_t reference = compiler->references->len - 1;

    g_array_append_val(compiler->rules, rule);
    g_array_append_val(compiler->rule_references, reference);
    compiler->plan->rule_count++;
    writer_emit(&compiler->writer, count);
}

static struct reference reference_of(const struct access *access, enum reference_shape shape)
{
    return (struct reference){
        .bytes = (uint16_t)access->bytes, .shape = shape, .reads = access->reads, .writes = access->writes};
}

static void add_accesses(struct plan_compiler *compiler, const struct instruction *instruction,
                         const struct effects *effects, enum reference_shape shape)
{
    /* Loads come before stores. */
    for (int pass = 0, added = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < instruction->access_count; i++) {
            const struct access *access = &instruction->accesses[i];

            if (pass ? access->reads || !access->writes : !access->reads)
                continue;
            writer_find_address(&compiler->writer, effects, i);
            add_reference(compiler, reference_of(access, shape), compiler->fetches->len - 1,
                          formula_of(compiler->is_exact ? VARIABLE_SCRATCH : VARIABLE_UNKNOWN));
            if (shape == SHAPE_REPEATED)
                add_count(compiler, formula_of(register_roles.repeat_count), VARIABLE_ZERO, !added++);
        }
    }
}

/*
 * For an instruction that may stop repeating early, such as a string comparison. How often it ran is known
 * only from the count that it leaves, so its count and addresses are saved for finish_repeating().
 */
static void start_repeating(struct plan_compiler *compiler, const struct instruction *instruction,
                            const struct effects *effects)
{
    compiler->repeating = *instruction;
    compiler->repeating.access_count = MIN(instruction->access_count, VARIABLE_CALLEE - VARIABLE_REPEAT - 1);
    compiler->repeating_fetch = compiler->fetches->len - 1;
    writer_assign(&compiler->writer, VARIABLE_REPEAT, formula_of(register_roles.repeat_count));
    for (uint32_t i = 0; i < compiler->repeating.access_count; i++)
        writer_assign(&compiler->writer, VARIABLE_REPEAT + 1 + i, effects->addresses[i]);
}

/* Call this when the count register has been captured. The elements are the old count less the new one. */
static void finish_repeating(struct plan_compiler *compiler)
{
    struct formula count = {
        .base = VARIABLE_REPEAT, .index = register_roles.repeat_count, .scale = UINT64_MAX};

    for (uint32_t i = 0; i < compiler->repeating.access_count; i++) {
        add_reference(compiler, reference_of(&compiler->repeating.accesses[i], SHAPE_REPEATED),
                      compiler->repeating_fetch, formula_of(VARIABLE_REPEAT + 1 + i));
        add_count(compiler, count, VARIABLE_ZERO, i == 0);
    }
    compiler->repeating.access_count = 0;
}

/* Adds the range at an `argument` of a call such as memcpy, whose third argument is the length. */
static void add_copied(struct plan_compiler *compiler, bool writes, unsigned argument, unsigned unless)
{
    struct reference reference = {.bytes = 1, .shape = SHAPE_COPIED, .reads = !writes, .writes = writes};

    add_reference(compiler, reference, compiler->fetches->len - 1,
                  formula_of(register_roles.arguments[argument]));
    add_count(compiler, formula_of(register_roles.arguments[2]), unless, false);
}

static bool is_copy(const struct site *site)
{
    return site->kind == NOTE_SITE_COPY || site->kind == NOTE_SITE_FILL;
}

/*
 * Adds the ranges of one call. An indirect call has a site for each function that it might reach, and a
 * capture for each that says whether it did.
 */
static void add_copies(struct plan_compiler *compiler, const struct site *site, const struct site *end)
{
    bool source_first = false;

    for (uint32_t callee = 0; site < end; site++) {
        source_first |= site->kind == NOTE_SITE_SOURCE_FIRST;
        if (!is_copy(site))
            continue;

        unsigned unless = callee < compiler->callees ? VARIABLE_CALLEE + callee++ : VARIABLE_ZERO;
        if (site->kind == NOTE_SITE_COPY)
            add_copied(compiler, false, !source_first, unless);
        add_copied(compiler, true, source_first, unless);
        source_first = false;
    }
    compiler->callees = 0;
}

/* Gives a variable the next value in the record. */
static void take_capture(struct plan_compiler *compiler, const struct site *site)
{
    unsigned offset = compiler->plan->size;
    unsigned captured = site->captured;
    struct formula value =
        formula_of((offset % sizeof(uint64_t) ? VARIABLE_SHIFTED_CAPTURE : VARIABLE_CAPTURE) +
                   offset / sizeof(uint64_t));

    if (offset > (TRACE_MAX_CAPTURES - 1) * sizeof(uint64_t))
        return;
    value.is_narrow = site->is_narrow;
    compiler->plan->size += site->is_narrow ? sizeof(uint32_t) : sizeof(uint64_t);
    if (captured != TRACE_OTHER_CALLEE)
        writer_assign(&compiler->writer, captured, value);
    else if (compiler->callees < MAX_CALLEES)
        writer_assign(&compiler->writer, VARIABLE_CALLEE + compiler->callees++, value);
    if (captured == register_roles.repeat_count)
        finish_repeating(compiler);
}

/* Handles the block's sites before offset `end`, which are all about the instruction at `address`. */
static void take_sites(struct plan_compiler *compiler, uint64_t address, uint64_t end)
{
    for (; compiler->site < compiler->sites_end && compiler->site->offset < end; compiler->site++) {
        if (compiler->site->kind == NOTE_SITE_RECORD) {
            finish_plan(compiler);
            start_plan(compiler, compiler->next_record++, address, TRACE_TAG_FURTHER);
        } else if (compiler->site->kind == NOTE_SITE_CAPTURE) {
            take_capture(compiler, compiler->site);
        }
    }
}

/* Adds an instruction's references and its effect on the registers. Its sites start at `sites`. */
static void add_instruction(struct plan_compiler *compiler, const struct instruction *instruction,
                            struct effects *effects, const struct site *sites)
{
    bool repeats = false, copies = false;

    for (const struct site *site = sites; site < compiler->site; site++) {
        repeats |= site->kind == NOTE_SITE_REP;
        copies |= is_copy(site);
    }
    if (repeats && effects->may_stop_early)
        start_repeating(compiler, instruction, effects);
    else
        add_accesses(compiler, instruction, effects, repeats ? SHAPE_REPEATED : SHAPE_SINGLE);
    /*
     * Only the next record tells whether a conditional call was taken, so add_block() gives it its own plan.
     */
    if (copies && instruction->kind == INSTRUCTION_CONDITIONAL_JUMP) {
        compiler->conditional_sites = sites;
        return;
    }
    if (copies)
        add_copies(compiler, sites, compiler->site);
    /* Where inline assembly branches, it is not known which of its instructions ran. */
    if (!compiler->is_exact && effects->result != register_roles.stack_pointer)
        effects->result = VARIABLE_DISCARD;
    writer_apply(&compiler->writer, effects);
}

static void add_instructions(struct plan_compiler *compiler, const struct block *block)
{
    struct instruction instruction;
    enum instruction_kind previous = INSTRUCTION_ORDINARY;

    for (uint64_t address = block->code.start; address < block->code.end; address += instruction.length) {
        const uint8_t *bytes = compiler->code + (address - compiler->function->code.start);
        const struct site *sites = compiler->site;
        struct effects effects = {.destroyed = UINT32_MAX, .result = VARIABLE_DISCARD};

        /* After bytes that cannot be decoded, no register is known. */
        if (!instruction_decode(bytes, block->code.end - address, false, &instruction)) {
            writer_apply(&compiler->writer, &effects);
            return;
        }
        if (mix_leaves_out(previous, &instruction))
            continue;
        previous = instruction.kind;
        take_sites(compiler, address, address + instruction.length - block->code.start);

        struct fetch fetch = {address, (uint8_t)instruction.length, metric_of_kind(instruction.kind)};
        g_array_append_val(compiler->fetches, fetch);
        compiler->plan->subblock.fetch_count++;
        compiler->plan->subblock.size = (uint32_t)(address + fetch.length - compiler->plan->subblock.address);
        effects_decode(bytes, instruction.length, address, &effects);
        add_instruction(compiler, &instruction, &effects, sites);
    }
}

static void add_block(struct plan_compiler *compiler, uint32_t index)
{
    const struct block *block = &compiler->notes->blocks[compiler->function->first_block + index];
    bool is_absolute = block_has_site(compiler->notes, block, NOTE_SITE_ABSOLUTE);

    compiler->site = &compiler->notes->sites[block->first_site];
    compiler->sites_end = compiler->site + block->site_count;
    compiler->conditional_sites = NULL;
    compiler->callees = compiler->repeating.access_count = 0;
    start_plan(compiler, compiler->next_record++, block->code.start,
               is_absolute ? TRACE_TAG_ABSOLUTE : TRACE_TAG_OF_BLOCK(index));
    add_instructions(compiler, block);
    take_sites(compiler, block->code.end, UINT64_MAX);
    finish_plan(compiler);
    if (!compiler->conditional_sites)
        return;
    compiler->plan->call = &compiler->compiled->plans[compiler->compiled->plan_count];
    start_plan(compiler, compiler->compiled->plan_count++, block->code.end, 0);
    add_copies(compiler, compiler->conditional_sites, compiler->sites_end);
    finish_plan(compiler);
}

/*
 * Gives each plan its successors. `firsts` has the number of each block's first record, and then the number
 * of all records.
 */
static void link_plans(struct decode_plan *compiled, const struct notes *notes,
                       const struct function *function, const uint32_t *firsts)
{
    const struct block *blocks = &notes->blocks[function->first_block];
    size_t room = compiled->record_count;

    for (uint32_t i = 0; i < function->block_count; i++)
        room += blocks[i].edge_count;

    struct record_plan **successors = compiled->successors = g_new(struct record_plan *, room);
    for (uint32_t i = 0; i < function->block_count; i++) {
        struct record_plan *plan = &compiled->plans[firsts[i]];

        for (; plan + 1 < &compiled->plans[firsts[i + 1]]; plan++) {
            plan->successors = successors++;
            record_plan_add_successor(plan, plan + 1);
        }
        plan->successors = successors;
        for (uint32_t j = 0; j < blocks[i].edge_count; j++) {
            const struct edge *edge = &notes->edges[blocks[i].first_edge + j];

            plan->leaves |= edge->kind == NOTE_EDGE_EXIT;
            if (edge->target != NO_BLOCK)
                record_plan_add_successor(plan, &compiled->plans[firsts[edge->target]]);
        }
        plan->only_leaves = plan->leaves && !plan->successor_count && !plan->call;
        successors += plan->successor_count;
    }
}

/* Takes an array's data. It is never NULL, so that a plan may point at the end of an empty array. */
static void *keep_array(GArray *array)
{
    g_array_set_size(array, array->len + 1);
    return g_array_free(array, false);
}

/* Moves the finished arrays into the decode plan, and turns indexes into pointers. */
static void keep_arrays(struct plan_compiler *compiler)
{
    struct decode_plan *compiled = compiler->compiled;

    compiled->operations = keep_array(compiler->operations);
    compiled->rules = keep_array(compiler->rules);
    compiled->references = keep_array(compiler->references);
    compiled->fetches = keep_array(compiler->fetches);
    for (uint32_t i = 0; i < compiler->reference_fetches->len; i++)
        compiled->references[i].fetch =
            &compiled->fetches[g_array_index(compiler->reference_fetches, uint32_t, i)];
    for (uint32_t i = 0; i < compiler->rule_references->len; i++)
        compiled->rules[i].reference =
            &compiled->references[g_array_index(compiler->rule_references, uint32_t, i)];
    for (uint32_t i = 0; i < compiled->plan_count; i++) {
        struct record_plan *plan = &compiled->plans[i];

        plan->next_tags[0] = plan->next_tags[1] = NO_TAG;
        plan->operations = &compiled->operations[compiler->starts[i].operations];
        plan->rules = &compiled->rules[compiler->starts[i].rules];
        plan->subblock.references = &compiled->references[compiler->starts[i].references];
        plan->subblock.fetches = &compiled->fetches[compiler->starts[i].fetches];
        plan->subblock.function = (uint32_t)(compiler->function - compiler->notes->functions);
    }
}

struct decode_plan *decode_plan_new(const struct notes *notes, GBytes *code, const struct function *function)
{
    const struct block *blocks = &notes->blocks[function->first_block];
    g_autofree uint32_t *firsts = g_new0(uint32_t, function->block_count + 1);
    size_t room = 1;

    for (uint32_t i = 0; i < function->block_count; i++) {
        firsts[i + 1] = firsts[i] + count_records(notes, &blocks[i]);
        room += block_has_site(notes, &blocks[i], NOTE_SITE_COPY) ||
                block_has_site(notes, &blocks[i], NOTE_SITE_FILL);
    }
    struct decode_plan *compiled = g_new0(struct decode_plan, 1);
    compiled->plan_count = compiled->record_count = firsts[function->block_count];
    room += compiled->record_count;
    compiled->plans = g_new0(struct record_plan, room);

    g_autofree struct array_starts *starts = g_new0(struct array_starts, room);
    g_autoptr(GArray) reference_fetches = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) rule_references = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GArray) shares = g_array_new(false, false, sizeof(struct share));
    struct plan_compiler compiler = {
        .notes = notes,
        .function = function,
        .code = function_code_at(function, code, function->code.start),
        .compiled = compiled,
        .operations = g_array_new(false, false, sizeof(struct operation)),
        .rules = g_array_new(false, false, sizeof(struct range_rule)),
        .references = g_array_new(false, false, sizeof(struct reference)),
        .fetches = g_array_new(false, false, sizeof(struct fetch)),
        .reference_fetches = reference_fetches,
        .rule_references = rule_references,
        .starts = starts,
    };

    writer_start(&compiler.writer, compiler.operations);
    for (uint32_t i = 0; i < function->block_count; i++) {
        compiler.is_exact = mix_path_is_known(notes, code, &blocks[i], shares);
        add_block(&compiler, i);
    }
    keep_arrays(&compiler);
    link_plans(compiled, notes, function, firsts);
    prune_record_plans(compiled->plans, compiled->plan_count, compiled->references);
    return compiled;
}

void decode_plan_free(struct decode_plan *compiled)
{
    if (!compiled)
        return;
    for (uint32_t i = 0; i < compiled->plan_count; i++)
        g_free(compiled->plans[i].by_tag);
    g_free(compiled->plans);
    g_free(compiled->operations);
    g_free(compiled->rules);
    g_free(compiled->references);
    g_free(compiled->fetches);
    g_free(compiled->successors);
    g_free(compiled);
}
