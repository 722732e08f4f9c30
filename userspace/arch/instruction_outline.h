/*
 * The outline of an instruction: its extent, and where it sends control. That is enough to follow calls
 * through linked code, and much quicker to find than all of struct instruction. Any thread may ask for it.
 */
#pragma once

#include "arch/instruction.h"

struct outline {
    uint64_t address;
    uint64_t end;
    uint64_t target;            /* of a direct jump or call; otherwise 0 */
    enum instruction_kind kind; /* a repeating instruction is an ordinary one here */
    uint8_t distance_bits;      /* the width of the field that gives `target`, or 0 if there is none */
};

/* False if the bytes, which lie at `address`, do not start with a whole instruction. */
bool outline_decode(const uint8_t *bytes, size_t size, uint64_t address, struct outline *outline);
