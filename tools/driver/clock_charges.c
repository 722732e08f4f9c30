#include "clock_charges.h"

#include "arch/code_walk.h"
#include "layout/clock.h"
#include "linked_code.h"

#include <string.h>

/* Counts as a report does: without nops, and only up to the first bytes that are no instruction. */
static int32_t count_instructions(struct address_range range, const uint8_t *bytes)
{
    int32_t count = 0;

    for (struct code_walk walk = code_walk_start(range, bytes); code_walk_step(&walk);)
        count += walk.instruction.kind != INSTRUCTION_NOP;
    return count;
}

/*
 * `code` is the dormant body and `twin` the twin, each from the block on. Returns whether anything changed.
 */
static bool complete_block(const struct notes *notes, const struct block *block, const uint8_t *code,
                           uint8_t *twin)
{
    bool changed = false;

    for (uint32_t i = block->first_site; i < block->first_site + block->site_count; i++) {
        int32_t charge;

        if (notes->sites[i].kind != NOTE_SITE_CHARGE || notes->sites[i].patch < sizeof charge)
            continue;
        uint8_t *number = twin + notes->sites[i].patch - sizeof charge;
        memcpy(&charge, number, sizeof charge);
        charge += count_instructions(block->code, code) - CLOCK_UNFINISHED_BIAS;
        memcpy(number, &charge, sizeof charge);
        changed = true;
    }
    return changed;
}

static bool complete_function(const struct image *image, const struct notes *notes,
                              const struct function *function, GError **error)
{
    g_autofree uint8_t *twin = linked_code_read_range(image, function->twin, error);
    g_autofree uint8_t *code = twin ? linked_code_read_range(image, function->code, error) : NULL;
    bool changed = false;

    if (!code)
        return false;
    for (uint32_t i = 0; i < function->block_count; i++) {
        const struct block *block = &notes->blocks[function->first_block + i];

        changed |= complete_block(notes, block, code + (block->code.start - function->code.start),
                                  twin + (block->twin.start - function->twin.start));
    }
    return !changed || linked_code_write(image, function->twin.start, twin,
                                         function->twin.end - function->twin.start, error);
}

bool clock_charges_complete(const struct image *image, const struct notes *notes, GError **error)
{
    const uint32_t yes = 1;

    for (uint32_t i = 0; i < notes->function_count; i++) {
        const struct function *function = &notes->functions[i];

        if (function->refusal == NOTE_COUNTED && function->has_clock &&
            !complete_function(image, notes, function, error))
            return false;
    }
    return linked_code_write(image, notes->module.address + offsetof(struct note_module, has_whole_charges),
                             &yes, sizeof yes, error);
}
