/*
 * The short programs that work out a record's addresses, and the writer that makes them.
 *
 * There is only one kind of operation, so running a program needs no dispatch. The writer does not copy the
 * function's instructions one for one. It keeps the value of each variable as a formula, and writes an
 * operation only for an address, where a formula would get too many terms, and at the end of a record.
 */
#pragma once

#include "arch/address_effects.h"

/*
 * result = base + index * scale + offset, where `result`, `base` and `index` are an enum variable. An
 * operation whose result is VARIABLE_DISCARD emits its value instead, as the next word of the batch.
 */
struct operation {
    uint8_t result;
    uint8_t base;
    uint8_t index;
    bool is_narrow; /* the result is cut to 32 bits; never set in one that emits */
    int32_t scale;
    uint64_t offset;
};

static inline bool operation_emits(const struct operation *operation)
{
    return operation->result == VARIABLE_DISCARD;
}

/* Returns the end of the words that were emitted. */
static inline uint64_t *operations_run(const struct operation *operation, const struct operation *end,
                                       uint64_t *restrict variables, uint64_t *restrict words)
{
    for (; operation < end; operation++) {
        uint64_t value = variables[operation->base] +
                         variables[operation->index] * (uint64_t)operation->scale + operation->offset;

        /* Without this branch every operation has a store that later loads must wait for. */
        if (G_LIKELY(operation_emits(operation)))
            *words++ = value;
        else
            variables[operation->result] = operation->is_narrow ? (uint32_t)value : value;
    }
    return words;
}

struct operation_writer {
    GArray *operations;
    /* What each variable should hold, in terms of what the variables do hold after the operations so far. */
    struct formula values[VARIABLE_ZERO];
};

void writer_start(struct operation_writer *writer, GArray *operations);
/* A `formula` given to these two is in terms of what the variables should hold by now. */
void writer_assign(struct operation_writer *writer, unsigned variable, struct formula formula);
void writer_emit(struct operation_writer *writer, struct formula formula);
/* Leaves the address of an access in VARIABLE_SCRATCH. */
void writer_find_address(struct operation_writer *writer, const struct effects *effects, uint32_t access);
/* Follows what an instruction does to the registers. */
void writer_apply(struct operation_writer *writer, const struct effects *effects);
/* Writes the operations that make every variable hold what it should. */
void writer_flush(struct operation_writer *writer);
