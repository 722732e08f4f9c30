/*
 * The mix of a block: what one execution of it adds to each metric.
 *
 * The mix is decoded from the block's bytes as linked, since the linker rewrites instructions and the
 * compiler does not know what inline assembly holds. The block's sites add what bytes cannot show: where a
 * pointer leads, and which counter holds a length or the elements that a mask selected.
 *
 * The result is a list of *shares*, so that a report can divide a block by line or by opcode. Each
 * instruction has one share for every execution of the block. An instruction with a *length site* has a
 * second, for every unit in that site's counter: each byte copied, or each element.
 */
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

/*
 * What one instruction adds for each execution of its block or, if it has a counter, for each unit counted
 * there.
 */
struct share {
    uint64_t address;
    uint32_t op;
    uint32_t counter; /* of the length site, or NO_COUNTER */
    uint32_t amounts[METRIC_COUNT];
    uint8_t transfer; /* METRIC_COND to METRIC_RETURN for a jump, call or return; otherwise 0 */
    /* Set only for such a transfer: */
    bool ends_block;
    bool has_cti_patch; /* so `record --cti` sees where it goes */
};

/* A linker that makes a jump through the GOT direct fills the spare byte with a nop, which never runs. */
static inline bool mix_leaves_out(enum instruction_kind previous, const struct instruction *instruction)
{
    return previous == INSTRUCTION_JUMP && instruction->kind == INSTRUCTION_NOP;
}

/*
 * Replaces the contents of `shares`, an array of struct share. `code` is what image_read_code() returned.
 *
 * Returns false if the mix is not exact. That is so if inline assembly in the block branches, repeats or
 * cannot be decoded. It is also so if the block has a mask that was not counted, because it is in inline
 * assembly or the first release built it. Such an access is taken to have its operand's full size.
 */
bool mix_of_block(const struct notes *notes, GBytes *code, const struct block *block, GArray *shares);
/* The same, but returns whether it is known which instructions run. Masks do not affect that. */
bool mix_path_is_known(const struct notes *notes, GBytes *code, const struct block *block, GArray *shares);
