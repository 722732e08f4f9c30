/* What one machine instruction does, in terms that hold for any instruction set. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define INSTRUCTION_MAX_ACCESSES 10

enum instruction_kind {
    INSTRUCTION_ORDINARY,
    INSTRUCTION_CONDITIONAL_JUMP,
    INSTRUCTION_JUMP,
    INSTRUCTION_INDIRECT_JUMP,
    INSTRUCTION_CALL,
    INSTRUCTION_INDIRECT_CALL,
    INSTRUCTION_RETURN,
    INSTRUCTION_REPEATING, /* goes through as many elements of memory as a register says */
    INSTRUCTION_NOP,
};

/* Whether it is a jump, a call or a return. */
static inline bool instruction_is_transfer(enum instruction_kind kind)
{
    return kind >= INSTRUCTION_CONDITIONAL_JUMP && kind <= INSTRUCTION_RETURN;
}

/* Whether it is a transfer that takes its target from a register or from memory, as a return does. */
static inline bool instruction_is_indirect(enum instruction_kind kind)
{
    return kind == INSTRUCTION_INDIRECT_JUMP || kind == INSTRUCTION_INDIRECT_CALL ||
           kind == INSTRUCTION_RETURN;
}

/* What an instruction computes. One that only moves data computes nothing. */
enum computation {
    COMPUTES_NOTHING,
    COMPUTES_INTEGER,
    COMPUTES_FLOAT,
    COMPUTES_VECTOR,
    COMPUTES_CONVERSION,
};

/* Where an access goes, as far as the form of its address shows. */
enum memory_class {
    MEMORY_STACK,
    MEMORY_GLOBAL, /* or thread-local */
    MEMORY_OTHER,
};

/* One memory operand. */
struct access {
    enum memory_class memory;
    uint32_t count; /* of loads or stores; the decoder gives 1, and a site in the notes may correct that */
    uint32_t bytes;
    bool reads;
    bool writes;
    bool
        is_explicit; /* written in the assembly, unlike the stack slot of a push; sites describe only these */
};

/* How a mask chooses among the elements of an instruction's only access. */
enum masking {
    MASKING_NONE,
    MASKING_CONTIGUOUS, /* the access's `bytes` are those of all elements */
    MASKING_SCATTERED,  /* a gather or a scatter: the access's `bytes` are those of one element */
};

struct instruction {
    uint32_t length;
    uint32_t op; /* stands for its name: see instruction_append_op() */
    enum instruction_kind kind;
    enum computation computation;
    int64_t distance; /* from the start of a direct jump or call to its target; otherwise 0 */
    enum masking masking;
    uint32_t access_count;
    struct access accesses[INSTRUCTION_MAX_ACCESSES]; /* of a repeating instruction, those for one element */
};

/*
 * False if the bytes do not start with a whole instruction. With `has_frame_pointer`, accesses through that
 * register go to the stack. Results may come from a cache, so only one thread at a time may call this.
 */
bool instruction_decode(const uint8_t *bytes, size_t size, bool has_frame_pointer,
                        struct instruction *result);

/* The number of values that an instruction computes with, not counting flags and masks. */
uint32_t instruction_count_inputs(const uint8_t *bytes, size_t size);

/* Appends a name such as "add" or "lock xadd". */
void instruction_append_op(GString *text, uint32_t op);
