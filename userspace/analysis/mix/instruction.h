/* What analysis needs to know of one machine instruction. Only the files x86* know the target. */
#pragma once

#include "analysis/mix/metric.h"

#define INSTRUCTION_MAX_ACCESSES 10

enum memory_class {
    MEMORY_STACK,
    MEMORY_GLOBAL,
    MEMORY_OTHER,
};

struct access {
    enum memory_class memory;
    uint32_t count; /* of loads or stores: 1, until a site says otherwise */
    uint32_t bytes;
    bool reads;
    bool writes;
    bool is_explicit; /* the operand that a site speaks of */
};

/* How a mask chooses among the elements of an instruction's only access. */
enum masking {
    MASKING_NONE,
    MASKING_CONTIGUOUS, /* the access has the bytes of all elements */
    MASKING_SCATTERED,  /* a gather or a scatter: it has the bytes of one */
};

struct instruction {
    uint32_t length;
    uint32_t stem_length; /* the bytes after these change nothing here but `distance` */
    bool is_relative;     /* those bytes are the distance, from the instruction's end */
    uint32_t op;
    enum metric kind;      /* a control transfer, METRIC_REP, METRIC_NOP or METRIC_NONE */
    enum metric operation; /* one of the _OPS, or METRIC_NONE */
    int64_t distance;      /* of a direct branch's target from the instruction's start */
    enum masking masking;
    uint32_t access_count;
    struct access accesses[INSTRUCTION_MAX_ACCESSES]; /* of a rep instruction, for one element */
};

/* False if the bytes do not start with a whole instruction. */
bool instruction_decode(const uint8_t *bytes, size_t size, bool has_frame_pointer,
                        struct instruction *result);
/* The same without the cache. */
bool instruction_decode_afresh(const uint8_t *bytes, size_t size, bool has_frame_pointer,
                               struct instruction *result);

/* The values that an operation works on, flags aside. */
uint32_t instruction_count_inputs(const uint8_t *bytes, size_t size);

/* As in "add", "lock xadd" or "rep movsq". */
void instruction_append_op(GString *text, uint32_t op);
