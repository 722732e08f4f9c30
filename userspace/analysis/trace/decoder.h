/*
 * Turns what threads wrote (layout/trace.h) into the fetches, loads and stores that they made.
 *
 * What is the same at each execution is worked out once, as a stretch. A consumer gets batches of stretches
 * and of data addresses, so nothing is called for each reference. Accesses are those of the report's mix.
 */
#pragma once

#include "analysis/trace/trace_totals.h"

typedef struct decoder Decoder;

struct decoder *decoder_new(reference_consumer *consume, void *data);
void decoder_free(struct decoder *decoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Decoder, decoder_free)

/* Or takes chunks as they come, and is then told that there are no more. */
struct trace_sink decoder_sink(struct decoder *decoder);
bool decoder_finish(struct decoder *decoder, GError **error);

struct stream;

/* The chunk must last until the stream has no more. */
struct stream *decoder_start_chunk(struct decoder *decoder, const struct trace_chunk *chunk);
/* Stops at the chunk's end, or before a sync that is later than `until`. */
bool decoder_advance(struct decoder *decoder, struct stream *stream, uint64_t until, GError **error);

struct trace_totals decoder_totals(const struct decoder *decoder);
