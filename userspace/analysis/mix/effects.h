/* Where an instruction's accesses go, and what it does to the registers: see TRACE_FOLLOWED. */
#pragma once

#include "analysis/mix/instruction.h"
#include "layout/trace.h"

/* What a reader of a trace keeps for a thread. The registers come first. */
enum variable {
    /* At an instruction that may stop repeating early: its count, then its addresses. */
    VARIABLE_REPEAT = TRACE_REGISTERS,
    VARIABLE_CALLEE = VARIABLE_REPEAT + 3, /* each TRACE_OTHER_CALLEE of one call */
    VARIABLE_SCRATCH = 31,
    /* No instruction changes these: */
    VARIABLE_ZERO,
    VARIABLE_BIAS,
    VARIABLE_THREAD_POINTER,
    VARIABLE_UNKNOWN,
    /* These last for one record: */
    VARIABLE_DISCARD,
    VARIABLE_CAPTURE = 40,         /* the record, in words */
    VARIABLE_SHIFTED_CAPTURE = 48, /* the same from its fifth byte on, for what follows a narrow capture */
    VARIABLE_TEMPORARY = 56,
    VARIABLE_COUNT = 128,
};

/* base + index * scale + offset */
struct formula {
    uint8_t base;
    uint8_t index;
    bool is_narrow; /* only its low 32 bits count */
    uint64_t scale;
    uint64_t offset;
};

static inline struct formula formula_of(unsigned variable)
{
    return (struct formula){.base = (uint8_t)variable, .index = VARIABLE_ZERO};
}

struct effects {
    struct formula addresses[INSTRUCTION_MAX_ACCESSES];
    bool is_thread_local[INSTRUCTION_MAX_ACCESSES]; /* the thread pointer is added to that address */
    uint32_t destroyed;                             /* registers, by their bits */
    uint8_t result;                                 /* the register that gets `value`, or VARIABLE_DISCARD */
    struct formula value;
    bool extends_sign; /* of a narrow value */
    bool may_stop_early;
};

/* For bytes that instruction_decode() took. `address` is theirs in the file. */
void effects_decode(const uint8_t *bytes, size_t size, uint64_t address, struct effects *effects);

extern const struct register_roles {
    uint8_t stack_pointer;
    uint8_t repeat_count;
    uint8_t arguments[3];
} register_roles;
