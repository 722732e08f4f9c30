/*
 * Goes through the fetches and accesses of a batch in the order in which they ran, for the formats that spell
 * out every one. It is inline so that the compiler can inline the callbacks too.
 */
#pragma once

#include "analysis/trace/reference_batch.h"

struct reference_callbacks {
    void (*fetch)(void *data, const struct fetch *fetch, uint64_t address);
    /* Called twice for a read-modify-write, and not at all for a range with no elements. */
    void (*access)(void *data, const struct reference *reference, bool writes, uint64_t address,
                   uint64_t count);
};

/* Reports one reference, whose address is at `words`. Returns the words of the next reference. */
static inline const uint64_t *pass_reference(const struct reference *reference, const uint64_t *words,
                                             struct reference_callbacks callbacks, void *data)
{
    uint64_t address = *words++;
    uint64_t count = reference->shape == SHAPE_SINGLE ? 1 : *words++;

    if (count && reference->reads)
        callbacks.access(data, reference, false, address, count);
    if (count && reference->writes)
        callbacks.access(data, reference, true, address, count);
    return words;
}

static inline void for_each_reference(const struct reference_batch *batch,
                                      struct reference_callbacks callbacks, void *data)
{
    const uint64_t *words = batch->words;

    for (const struct trace_step *step = batch->steps; step < batch->steps + batch->step_count; step++) {
        const struct subblock *subblock = step->subblock;
        const struct fetch *fetch = subblock->fetches;

        for (uint32_t i = 0; i < subblock->reference_count; i++) {
            for (; fetch <= subblock->references[i].fetch; fetch++)
                callbacks.fetch(data, fetch, fetch->address + step->bias);
            words = pass_reference(&subblock->references[i], words, callbacks, data);
        }
        for (; fetch < subblock->fetches + subblock->fetch_count; fetch++)
            callbacks.fetch(data, fetch, fetch->address + step->bias);
    }
}
