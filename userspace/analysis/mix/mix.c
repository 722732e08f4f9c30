#include "analysis/mix/mix.h"

static const struct class_metrics {
    enum metric loads, stores, bytes;
} class_metrics[] = {
    [MEMORY_STACK] = {METRIC_STACK_LOADS, METRIC_STACK_STORES, METRIC_STACK_BYTES},
    [MEMORY_GLOBAL] = {METRIC_GLOBAL_LOADS, METRIC_GLOBAL_STORES, METRIC_GLOBAL_BYTES},
    [MEMORY_OTHER] = {METRIC_OTHER_LOADS, METRIC_OTHER_STORES, METRIC_OTHER_BYTES},
};

enum mix_quality {
    MIX_EXACT,
    MIX_UNKNOWN_MASK, /* some access may have fewer bytes than the mix says */
    MIX_UNKNOWN_PATH, /* some instruction may not run exactly once in each execution */
};

static struct share *add_share(GArray *shares, uint64_t address, uint32_t op, uint32_t counter)
{
    g_array_set_size(shares, shares->len + 1);

    struct share *share = &g_array_index(shares, struct share, shares->len - 1);
    *share = (struct share){.address = address, .op = op, .counter = counter};
    return share;
}

static void add_execution(uint32_t *amounts, const struct instruction *instruction)
{
    amounts[METRIC_INSTRUCTIONS] += instruction->kind != INSTRUCTION_NOP;
    if (instruction->kind != INSTRUCTION_ORDINARY)
        amounts[metric_of_kind(instruction->kind)]++;
    if (instruction->computation != COMPUTES_NOTHING)
        amounts[metric_of_computation(instruction->computation)]++;
}

/* Adds `count` loads or stores, which together have `bytes` bytes. */
static void add_access(uint32_t *amounts, const struct access *access, uint32_t count, uint32_t bytes)
{
    const struct class_metrics *class = &class_metrics[access->memory];
    uint32_t read = access->reads * bytes;
    uint32_t written = access->writes * bytes;

    amounts[METRIC_LOADS] += access->reads * count;
    amounts[METRIC_STORES] += access->writes * count;
    amounts[METRIC_READ_BYTES] += read;
    amounts[METRIC_WRITTEN_BYTES] += written;
    amounts[METRIC_BYTES] += read + written;
    amounts[class->loads] += access->reads * count;
    amounts[class->stores] += access->writes * count;
    amounts[class->bytes] += read + written;
}

static void add_accesses(uint32_t *amounts, const struct instruction *instruction)
{
    for (uint32_t i = 0; i < instruction->access_count; i++)
        add_access(amounts, &instruction->accesses[i], instruction->accesses[i].count,
                   instruction->accesses[i].bytes);
}

/*
 * Each selected element of a gather or scatter is a load or store of its own. Any other masked access is one
 * load or store whatever its mask, with the bytes of the selected elements.
 *
 * What depends on the mask moves into a share for the site's counter. The instruction keeps the rest.
 */
static void apply_mask(GArray *shares, uint64_t address, struct instruction *instruction,
                       const struct site *site)
{
    struct access *access = &instruction->accesses[0];
    bool is_scattered = instruction->masking == MASKING_SCATTERED;

    if (instruction->masking == MASKING_NONE || !site->elements)
        return;
    instruction->masking = MASKING_NONE;
    if (site->kind == NOTE_SITE_MASK) {
        add_access(add_share(shares, address, instruction->op, site->counter)->amounts, access, is_scattered,
                   is_scattered ? access->bytes : access->bytes / site->elements);
        access->count = !is_scattered;
        access->bytes = 0;
    } else if (is_scattered) {
        access->count = site->elements;
        access->bytes *= site->elements;
    }
}

/* Corrects the decoded instruction by what a site says of it, and adds the share of a length site. */
static void apply_site(GArray *shares, uint64_t address, struct instruction *instruction,
                       const struct site *site, const struct function *function)
{
    if (site->kind == NOTE_SITE_STACK || site->kind == NOTE_SITE_GLOBAL) {
        for (uint32_t i = 0; i < instruction->access_count; i++) {
            if (instruction->accesses[i].is_explicit)
                instruction->accesses[i].memory =
                    site->kind == NOTE_SITE_STACK ? MEMORY_STACK : MEMORY_GLOBAL;
        }
    }
    if (note_site_has_mask(site->kind))
        apply_mask(shares, address, instruction, site);
    if (!note_site_has_counter(site->kind) || note_site_has_mask(site->kind))
        return;

    uint32_t *amounts = add_share(shares, address, instruction->op, site->counter)->amounts;
    if (site->kind == NOTE_SITE_REP) {
        /* Each element has the accesses, and the execution itself keeps none. In compiled twins, whose clock
         * goes by elements, each also counts as an instruction. */
        if (!function_is_translated(function))
            add_execution(amounts, instruction);
        add_accesses(amounts, instruction);
        instruction->access_count = 0;
    } else {
        amounts[METRIC_COPY_READ_BYTES] = site->kind == NOTE_SITE_COPY;
        amounts[METRIC_COPY_WRITTEN_BYTES] = 1;
        amounts[METRIC_BYTES] = amounts[METRIC_COPY_READ_BYTES] + 1;
    }
}

static bool is_jump_or_return(enum instruction_kind kind)
{
    return kind == INSTRUCTION_CONDITIONAL_JUMP || kind == INSTRUCTION_JUMP ||
           kind == INSTRUCTION_INDIRECT_JUMP || kind == INSTRUCTION_RETURN;
}

/* Whether a jump stays inside its own block although the compiler saw no such edge, as in inline assembly. */
static bool is_hidden_loop(const struct notes *notes, const struct block *block, uint64_t address,
                           const struct instruction *instruction)
{
    uint64_t target = address + (uint64_t)instruction->distance;

    if ((instruction->kind != INSTRUCTION_CONDITIONAL_JUMP && instruction->kind != INSTRUCTION_JUMP) ||
        !range_holds(block->code, target))
        return false;
    if (target != block->code.start)
        return true;
    if (block_has_edge(notes, block, NOTE_EDGE_TAKEN))
        return false;
    /* An unconditional jump to the function's start may be a tail call of the function itself. */
    return instruction->kind == INSTRUCTION_CONDITIONAL_JUMP ||
           target != notes->functions[block->function].code.start;
}

static enum mix_quality find_shares(const struct notes *notes, GBytes *code, const struct block *block,
                                    GArray *shares)
{
    const struct function *function = &notes->functions[block->function];
    struct instruction instruction;
    enum instruction_kind previous = INSTRUCTION_ORDINARY;
    uint32_t site = block->first_site;
    enum mix_quality quality = MIX_EXACT;

    g_array_set_size(shares, 0);
    for (uint64_t address = block->code.start; address < block->code.end; address += instruction.length) {
        if (!instruction_decode(function_code_at(function, code, address), block->code.end - address,
                                function->has_frame_pointer, &instruction))
            return MIX_UNKNOWN_PATH;
        if (mix_leaves_out(previous, &instruction))
            continue;

        uint64_t end = address + instruction.length - block->code.start;
        bool has_cti_patch = false;
        for (; site < block->first_site + block->site_count && notes->sites[site].offset < end; site++) {
            apply_site(shares, address, &instruction, &notes->sites[site], function);
            has_cti_patch |= notes->sites[site].kind == NOTE_SITE_PATCH;
        }

        /*
         * These come only from inline assembly: a repetition without a length site, and a jump in mid-block.
         */
        bool unknown_length = instruction.kind == INSTRUCTION_REPEATING && instruction.access_count;
        if (unknown_length || is_jump_or_return(previous) ||
            (!function_is_translated(function) && is_hidden_loop(notes, block, address, &instruction)))
            quality = MIX_UNKNOWN_PATH;
        else if (instruction.masking != MASKING_NONE && quality == MIX_EXACT)
            quality = MIX_UNKNOWN_MASK;

        struct share *share = add_share(shares, address, instruction.op, NO_COUNTER);
        add_execution(share->amounts, &instruction);
        add_accesses(share->amounts, &instruction);
        if (instruction_is_transfer(instruction.kind)) {
            share->transfer = metric_of_kind(instruction.kind);
            share->ends_block = address + instruction.length == block->code.end;
            /* The linker may have made the transfer a direct one. */
            share->has_cti_patch = has_cti_patch && instruction_is_indirect(instruction.kind);
        }
        previous = instruction.kind;
    }
    return quality;
}

bool mix_of_block(const struct notes *notes, GBytes *code, const struct block *block, GArray *shares)
{
    return find_shares(notes, code, block, shares) == MIX_EXACT;
}

bool mix_path_is_known(const struct notes *notes, GBytes *code, const struct block *block, GArray *shares)
{
    return find_shares(notes, code, block, shares) != MIX_UNKNOWN_PATH;
}
