/* What the decoder hands to its consumers. */
#pragma once

#include "analysis/mix/metric.h"
#include "recording/traces.h"

struct fetch {
    uint64_t address; /* in the module's file */
    uint8_t length;
    uint8_t kind; /* as in struct instruction. The report does not count a METRIC_NOP as an instruction */
};

/* A range takes two words of a batch: its address, then how many elements, perhaps 0. The rest take one. */
enum reference_shape {
    SHAPE_SINGLE,
    SHAPE_REPEATED, /* a range, by a rep instruction: each element is a load or a store */
    SHAPE_COPIED,   /* a range of bytes, by a call of memcpy or its kin: not among the loads and stores */
};

struct reference {
    const struct fetch *fetch; /* its instruction */
    uint16_t bytes;            /* of one element */
    uint8_t shape;
    bool reads; /* both: a load and then a store */
    bool writes;
    bool is_unknown; /* its address means nothing, as for a gather */
};

/*
 * Instructions that lie end to end and run together: those of one record. It has no fetches if it stands for
 * a conditional call of memcpy that was taken. It lasts as long as the decoder.
 */
struct subblock {
    uint64_t address; /* in the module's file */
    uint32_t size;
    uint32_t fetch_count;
    uint32_t reference_count;
    bool is_plain; /* every reference is SHAPE_SINGLE, and known */
    /* Dense numbers over all modules, for a consumer's arrays. They are given out as functions are met. */
    uint32_t index;
    const struct reference *references;
    const struct fetch *fetches;
    uint32_t function; /* in the module's notes */
    const char *identity;
    const struct module *module; /* see struct trace_load for how long it lasts */
};

struct trace_step {
    const struct subblock *subblock;
    uint64_t bias; /* to be added to the addresses of its fetches */
};

/* What one thread did in one set, with nothing missing in between. It is never empty. */
struct reference_batch {
    uint32_t stream;
    uint32_t process;
    uint32_t slot;        /* for traces_set() */
    uint64_t time;        /* the time stamp counter at the last sync */
    enum trace_break gap; /* what lies before it. What could not be decoded is TRACE_AFTER_LOSS */
    uint32_t step_count;
    uint32_t word_count;
    const struct trace_step *steps;
    const uint64_t *words; /* for each step, for each of its references: see enum reference_shape */
    /* No stretch so far has numbers as high as these. */
    uint32_t subblock_count;
};

/* A batch does not outlast the call. A failure ends the decoding. */
typedef bool reference_consumer(void *data, const struct reference_batch *batch, GError **error);
