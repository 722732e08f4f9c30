/* The static mix of a block: its instructions as linked, with what the sites add. */
#pragma once

#include "analysis/mix/instruction.h"
#include "elf/notes.h"

/* What one instruction adds each time that its block executes, or for each unit of a length site. */
struct share {
    uint64_t address;
    uint32_t op;
    uint32_t slot; /* of the length site, or NO_SLOT */
    uint32_t amounts[METRIC_COUNT];
    uint8_t transfer; /* the metric of a control transfer, and then the next two; or 0 */
    bool ends_block;
    bool has_switch; /* record --cti sees where it goes */
};

/* A linker that turns a jump through the GOT into a direct one leaves a nop behind it. */
static inline bool mix_leaves_out(enum metric previous, const struct instruction *instruction)
{
    return previous == METRIC_JUMP && instruction->kind == METRIC_NOP;
}

/*
 * Replaces the contents of `shares`. `code` is what image_read_code() gave. False if the block is inexact:
 * inline assembly in it branches, repeats or cannot be decoded, or it has a mask that was not counted, in
 * inline assembly or by the first release. Such an access has its operand's size.
 */
bool mix_of_block(const struct notes *notes, GBytes *code, const struct block *block, GArray *shares);
/* The same, but true whatever the masks. */
bool mix_path_is_known(const struct notes *notes, GBytes *code, const struct block *block, GArray *shares);
