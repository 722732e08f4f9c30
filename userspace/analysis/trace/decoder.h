/*
 * Turns what threads wrote (layout/trace.h) into the fetches, loads and stores that they made.
 *
 * What is the same at each execution is worked out once, as a stretch. A consumer gets batches of stretches
 * and of data addresses, so nothing is called for each reference. Accesses are those of the report's mix.
 */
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
struct stretch {
    uint64_t address; /* in the module's file */
    uint32_t size;
    uint32_t fetch_count;
    uint32_t reference_count;
    bool is_plain; /* every reference is SHAPE_SINGLE, and known */
    /* Dense numbers over all modules, for a consumer's arrays. They are given out as functions are met. */
    uint32_t index;
    uint32_t first_site; /* that of its first reference; the others follow */
    const struct reference *references;
    const struct fetch *fetches;
    uint32_t function; /* in the module's notes */
    const char *identity;
    const struct module *module; /* see struct trace_load for how long it lasts */
};

struct step {
    const struct stretch *stretch;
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
    const struct step *steps;
    const uint64_t *words; /* for each step, for each of its references: see enum reference_shape */
    /* No stretch so far has numbers as high as these. */
    uint32_t stretch_count;
    uint32_t site_count;
};

/* A batch does not outlast the call. A failure ends the decoding. */
typedef bool reference_consumer(void *data, const struct reference_batch *batch, GError **error);

typedef struct decoder Decoder;

struct decoder *decoder_new(reference_consumer *consume, void *data);
void decoder_free(struct decoder *decoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Decoder, decoder_free)

/* Decodes a whole recording, going from thread to thread in the order of their syncs. */
bool decoder_read(struct decoder *decoder, struct traces *traces, GError **error);

/* Or takes chunks as they come, and is then told that there are no more. */
struct trace_sink decoder_sink(struct decoder *decoder);
bool decoder_finish(struct decoder *decoder, GError **error);

/* By its `index`. */
const struct stretch *decoder_stretch(const struct decoder *decoder, uint32_t index);

/* What has been decoded, counted as the report counts. */
struct trace_totals {
    uint64_t amounts[METRIC_COUNT]; /* instructions, loads, stores, and the bytes of those and of copies */
    uint64_t unknown;               /* references whose address is not known */
    uint64_t breaks[TRACE_AFTER_LOSS + 1]; /* by enum trace_break */
    uint64_t undecodable;                  /* chunks whose rest was skipped */
    uint64_t disagreements;                /* syncs at which a register was not as it had been worked out */
};

struct trace_totals decoder_totals(const struct decoder *decoder);

struct document;

/* Compares the totals with the recording's counts, and adds notices of what is missing and why. */
bool trace_add_notices(struct document *document, const struct recording *recording,
                       const struct traces *traces, const struct trace_totals *totals, GError **error);
