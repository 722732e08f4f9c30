/*
 * What the trace decoder hands to its consumers: the instructions that a thread fetched, and the data that
 * they referred to.
 *
 * A trace has billions of references, so there is no call for each. Whatever is the same in every execution
 * of some code is described once, as a subblock. A batch then needs only two arrays: the subblocks that ran,
 * and the data addresses. The references are the accesses that the report's mix counts.
 */
#pragma once

#include "analysis/mix/metric.h"
#include "recording/traces.h"

/* One instruction. */
struct fetch {
    uint64_t address; /* in the module's file */
    uint8_t length;
    uint8_t kind; /* its enum metric; the report does not count a METRIC_NOP as an instruction */
};

/*
 * A single reference takes one word of a batch: its address. The other shapes are ranges, which take two: the
 * address, and then the number of elements, which may be 0.
 */
enum reference_shape {
    SHAPE_SINGLE,
    SHAPE_REPEATED, /* a range, by a rep instruction: each element is a load or a store */
    SHAPE_COPIED,   /* a range of bytes, by a call such as memcpy; not counted as loads or stores */
};

/* One data access of an instruction, without its address. */
struct reference {
    const struct fetch *fetch; /* its instruction */
    uint16_t bytes;            /* of one element */
    uint8_t shape;
    bool reads; /* if `writes` is set too, it is a load and then a store */
    bool writes;
    bool is_unknown; /* its address could not be worked out, as for a gather, and its word is 0 */
};

/*
 * The instructions that one record stands for: a basic block, or a part of one. A subblock without fetches
 * stands for a conditional call of memcpy that was taken. It lasts as long as the decoder.
 */
struct subblock {
    uint64_t address; /* in the module's file */
    uint32_t size;    /* in bytes */
    uint32_t fetch_count;
    uint32_t reference_count;
    bool is_plain; /* every reference is SHAPE_SINGLE, and known */
    /* Subblocks of all modules are numbered from 0 as they are met, so that a consumer can keep arrays. */
    uint32_t index;
    const struct reference *references;
    const struct fetch *fetches;
    uint32_t function;           /* in the module's notes */
    const char *identity;        /* the module's, in a copy that lasts as long as the decoder */
    const struct module *module; /* see struct trace_load for how long it lasts */
};

/* One execution of a subblock. */
struct trace_step {
    const struct subblock *subblock;
    uint64_t bias; /* the module's load bias, to be added to the addresses of the fetches */
};

/* What one thread did in one set, with nothing missing in between. It is never empty. */
struct reference_batch {
    uint32_t stream; /* which thread, as in struct trace_chunk */
    uint32_t process;
    uint32_t slot;        /* of the set, for traces_set() */
    uint64_t time;        /* the cycle counter at the last sync */
    enum trace_break gap; /* what is missing before it; undecodable bytes are TRACE_AFTER_LOSS */
    uint32_t step_count;
    uint32_t word_count;
    const struct trace_step *steps;
    const uint64_t *words; /* for each step, for each of its references: see enum reference_shape */
    /* Every subblock so far has an `index` below this. */
    uint32_t subblock_count;
};

/* The batch is valid only during the call. If the consumer fails, decoding ends. */
typedef bool reference_consumer(void *data, const struct reference_batch *batch, GError **error);
