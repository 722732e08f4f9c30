/*
 * Where an instruction's accesses go, and what it does to the integer registers.
 *
 * A trace holds no addresses, only a few registers (layout/trace.h). Its reader works out the rest by
 * following the simple arithmetic of the code. So an instruction is described here by formulas over
 * variables, which are the registers and some values that the reader keeps beside them.
 */
#pragma once

#include "arch/instruction.h"
#include "layout/trace.h"

/* What a reader of a trace keeps for a thread. The first TRACE_REGISTERS variables are the registers. */
enum variable {
    /* What an instruction that may stop repeating early started with: its count, then its two addresses. */
    VARIABLE_REPEAT = TRACE_REGISTERS,
    VARIABLE_CALLEE = VARIABLE_REPEAT + 3, /* the first of those for the TRACE_OTHER_CALLEEs of one call */
    VARIABLE_SCRATCH = 31,
    /* No instruction changes these: */
    VARIABLE_ZERO,
    VARIABLE_BIAS, /* what is added to an address in the file to give the address in the process */
    VARIABLE_THREAD_POINTER,
    VARIABLE_UNKNOWN,
    /* These last for one record: */
    VARIABLE_DISCARD,              /* takes a result that nothing needs */
    VARIABLE_CAPTURE = 40,         /* the record's bytes, in 8-byte words */
    VARIABLE_SHIFTED_CAPTURE = 48, /* the same from its fifth byte on, for what follows a 4-byte capture */
    VARIABLE_TEMPORARY = 56,
    VARIABLE_COUNT = 128,
};

/* base + index * scale + offset, where the first two are variables. */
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
    uint32_t destroyed;                             /* a bit for each register that it overwrites */
    uint8_t result;                                 /* the register that gets `value`, or VARIABLE_DISCARD */
    struct formula value;
    bool extends_sign;   /* a narrow `value` is signed */
    bool may_stop_early; /* if it repeats, a comparison can end it before its count runs out */
};

/* instruction_decode() must have accepted the bytes. `address` is where they lie in the file. */
void effects_decode(const uint8_t *bytes, size_t size, uint64_t address, struct effects *effects);

/* The registers that have a fixed job, as variables. */
extern const struct register_roles {
    uint8_t stack_pointer;
    uint8_t repeat_count; /* the elements that a repeating instruction has left */
    uint8_t arguments[3]; /* the first of a call, which are all that memcpy takes */
} register_roles;
