/* The decoder's steps, for one that chooses between threads within their chunks. */
#pragma once

#include "analysis/trace/decoder.h"

struct stream;

/* The chunk must last until the stream has no more. */
struct stream *decoder_start_chunk(struct decoder *decoder, const struct trace_chunk *chunk);
/* Stops at the chunk's end, or before a sync that is later than `until`. */
bool decoder_advance(struct decoder *decoder, struct stream *stream, uint64_t until, GError **error);

bool stream_has_more(const struct stream *stream);
/* Of the sync at which one that has more stands. */
uint64_t stream_next_time(const struct stream *stream);
