/* The static mix of a block: its instructions as linked, with what the sites add. */
#pragma once

#include "analysis/mix/metric.h"
#include "arch/instruction.h"
#include "elf/notes.h"

/* The metric that counts instructions of a kind, or METRIC_NONE for ordinary ones. */
static inline enum metric metric_of_kind(enum instruction_kind kind)
{
    static const uint8_t metrics[] = {
        [INSTRUCTION_ORDINARY] = METRIC_NONE, [INSTRUCTION_CONDITIONAL_JUMP] = METRIC_COND,
        [INSTRUCTION_JUMP] = METRIC_JUMP,     [INSTRUCTION_INDIRECT_JUMP] = METRIC_INDIRECT_JUMP,
        [INSTRUCTION_CALL] = METRIC_CALL,     [INSTRUCTION_INDIRECT_CALL] = METRIC_INDIRECT_CALL,
        [INSTRUCTION_RETURN] = METRIC_RETURN, [INSTRUCTION_REPEATING] = METRIC_REP,
        [INSTRUCTION_NOP] = METRIC_NOP,
    };

    return metrics[kind];
}

/* One of the _OPS, or METRIC_NONE. */
static inline enum metric metric_of_computation(enum computation computation)
{
    static const uint8_t metrics[] = {
        [COMPUTES_NOTHING] = METRIC_NONE,
        [COMPUTES_INTEGER] = METRIC_INTEGER_OPS,
        [COMPUTES_FLOAT] = METRIC_FLOAT_OPS,
        [COMPUTES_VECTOR] = METRIC_VECTOR_OPS,
        [COMPUTES_CONVERSION] = METRIC_CONVERSION_OPS,
    };

    return metrics[computation];
}

/* What one instruction adds each time that its block executes, or for each unit of a length site. */
struct share {
    uint64_t address;
    uint32_t op;
    uint32_t slot; /* of the length site, or NO_SLOT */
    uint32_t amounts[METRIC_COUNT];
    uint8_t transfer; /* the metric of a control transfer, and then the next two; or 0 */
    bool ends_block;
    bool has_cti_patch; /* record --cti sees where it goes */
};

/* A linker that turns a jump through the GOT into a direct one leaves a nop behind it. */
static inline bool mix_leaves_out(enum instruction_kind previous, const struct instruction *instruction)
{
    return previous == INSTRUCTION_JUMP && instruction->kind == INSTRUCTION_NOP;
}

/*
 * Replaces the contents of `shares`. `code` is what image_read_code() gave. False if the block is inexact:
 * inline assembly in it branches, repeats or cannot be decoded, or it has a mask that was not counted, in
 * inline assembly or by the first release. Such an access has its operand's size.
 */
bool mix_of_block(const struct notes *notes, GBytes *code, const struct block *block, GArray *shares);
/* The same, but true whatever the masks. */
bool mix_path_is_known(const struct notes *notes, GBytes *code, const struct block *block, GArray *shares);
