#include "analysis/trace/interleave.h"

#include "analysis/trace/decoder_stream.h"
#include "base/number.h"
#include "base/progress.h"

/* A stream, as the queue holds it. */
struct queued_stream {
    struct decoder_stream *stream; /* NULL before its first chunk */
    uint32_t number;
};

struct interleaver {
    struct decoder *decoder;
    struct traces *traces;
    GSequence *queue; /* the streams that have more, by the time of their next sync */
    struct progress *progress;
};

static int compare_times(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    const struct queued_stream *a = left, *b = right;
    int order = COMPARE(stream_next_time(a->stream), stream_next_time(b->stream));

    return order ? order : COMPARE(a->number, b->number);
}

/* Puts a stream in the queue, with its next chunk if it needs one. A stream that has ended stays out. */
static bool enqueue(struct interleaver *interleaver, struct queued_stream *entry, GError **error)
{
    while (!entry->stream || !stream_has_more(entry->stream)) {
        GError *failure = NULL;
        const struct trace_chunk *chunk = traces_next(interleaver->traces, entry->number, &failure);

        if (failure)
            g_propagate_error(error, failure);
        if (!chunk)
            return !failure;
        entry->stream = decoder_start_chunk(interleaver->decoder, chunk);
        progress_step(interleaver->progress);
    }
    g_sequence_insert_sorted(interleaver->queue, entry, compare_times, NULL);
    return true;
}

static struct queued_stream *first_entry(GSequence *queue)
{
    return g_sequence_is_empty(queue) ? NULL : g_sequence_get(g_sequence_get_begin_iter(queue));
}

static bool decode_in_order(struct interleaver *interleaver, GError **error)
{
    for (struct queued_stream *entry; (entry = first_entry(interleaver->queue));) {
        g_sequence_remove(g_sequence_get_begin_iter(interleaver->queue));

        const struct queued_stream *next = first_entry(interleaver->queue);
        uint64_t until = next ? stream_next_time(next->stream) : UINT64_MAX;
        if (!decoder_advance(interleaver->decoder, entry->stream, until, error) ||
            !enqueue(interleaver, entry, error))
            return false;
    }
    return true;
}

bool decoder_read(struct decoder *decoder, struct traces *traces, GError **error)
{
    const GArray *loads = traces_loads(traces), *streams = traces_streams(traces);
    struct trace_sink sink = decoder_sink(decoder);
    uint64_t chunks = 0;

    for (uint32_t i = 0; i < loads->len; i++) {
        if (!sink.take_load(sink.data, &g_array_index(loads, struct trace_load, i), error))
            return false;
    }
    for (uint32_t i = 0; i < streams->len; i++)
        chunks += g_array_index(streams, struct trace_stream, i).chunks;

    g_auto(Progress) progress = progress_begin("decoding", chunks);
    g_autofree struct queued_stream *entries = g_new0(struct queued_stream, streams->len);
    g_autoptr(GSequence) queue = g_sequence_new(NULL);
    struct interleaver interleaver = {decoder, traces, queue, &progress};
    for (uint32_t i = 0; i < streams->len; i++) {
        entries[i].number = i;
        if (!enqueue(&interleaver, &entries[i], error))
            return false;
    }
    return decode_in_order(&interleaver, error) && decoder_finish(decoder, error);
}
