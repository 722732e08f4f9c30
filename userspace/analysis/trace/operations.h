/*
 * The short programs that work out a record's addresses. They have one kind of operation, so running them
 * needs no dispatch. Their writer keeps each register as a formula, and writes an operation only for an
 * address, or where a formula would grow too long.
 */
#pragma once

#include "arch/effects.h"

/* target = base + index * scale + offset. A target of VARIABLE_DISCARD stands for the next word of a batch.
 */
struct operation {
    uint8_t target;
    uint8_t base;
    uint8_t index;
    bool is_narrow; /* never for a word */
    int32_t scale;
    uint64_t offset;
};

static inline bool operation_emits(const struct operation *operation)
{
    return operation->target == VARIABLE_DISCARD;
}

/* Returns the end of the words. */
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
            variables[operation->target] = operation->is_narrow ? (uint32_t)value : value;
    }
    return words;
}

struct operation_writer {
    GArray *operations;
    /* In terms of what the variables hold after the operations so far. */
    struct formula values[VARIABLE_ZERO];
};

void writer_start(struct operation_writer *writer, GArray *operations);
/* The formulas given to these are in terms of what the thread's variables should hold by now. */
void writer_assign(struct operation_writer *writer, unsigned variable, struct formula formula);
void writer_emit(struct operation_writer *writer, struct formula formula);
/* Leaves the address of an access in VARIABLE_SCRATCH. */
void writer_find_address(struct operation_writer *writer, const struct effects *effects, uint32_t access);
void writer_apply(struct operation_writer *writer, const struct effects *effects);
/* Makes every variable hold what it should. */
void writer_settle(struct operation_writer *writer);
