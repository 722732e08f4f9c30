/*
 * Turns what threads wrote (layout/trace.h) into the fetches, loads and stores that they made.
 *
 * A trace holds no data addresses. It has a record for each block that ran, with only those registers that
 * cannot be worked out from the code, so the decoder has to follow the program's registers itself. To do that
 * quickly, it compiles each function when it first meets it (decode_plan.h), and afterwards runs a few
 * operations for each record.
 *
 * Every so often a thread writes a sync, which has the time, the thread's place in the code, and all of its
 * registers. There the decoder checks its own values, or starts afresh after a gap. The bytes of a trace are
 * not trusted: at a record that makes no sense, the rest of its chunk is skipped.
 */
#pragma once

#include "analysis/trace/trace_totals.h"

typedef struct decoder Decoder;

struct decoder *decoder_new(reference_consumer *consume, void *data);
void decoder_free(struct decoder *decoder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Decoder, decoder_free)

/* For a collector that feeds chunks as they come. To decode a recording instead, see interleave.h. */
struct trace_sink decoder_sink(struct decoder *decoder);
/* Call this after the last chunk, to pass on what each thread did last. */
bool decoder_finish(struct decoder *decoder, GError **error);

struct decoder_stream;

/*
 * The sink's work in two steps, for a caller that alternates between threads within their chunks. This one
 * returns the chunk's stream. The chunk must stay valid until the stream has no more bytes.
 */
struct decoder_stream *decoder_start_chunk(struct decoder *decoder, const struct trace_chunk *chunk);
/* Decodes to the end of the stream's chunk, or stops before a sync whose time is after `until`. */
bool decoder_advance(struct decoder *decoder, struct decoder_stream *stream, uint64_t until, GError **error);

struct trace_totals decoder_totals(const struct decoder *decoder);
