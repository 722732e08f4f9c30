#include "analysis/trace/interleave.h"

#include "analysis/trace/decoder_stream.h"
#include "base/number.h"
#include "base/progress.h"

struct turn {
    struct stream *stream; /* NULL before its first chunk */
    uint32_t number;
};

struct interleaver {
    struct decoder *decoder;
    struct traces *traces;
    GSequence *queue; /* of turns */
    struct progress *progress;
};

static int compare_turns(const void *left, const void *right, void *unused G_GNUC_UNUSED)
{
    const struct turn *a = left, *b = right;
    int order = COMPARE(stream_next_time(a->stream), stream_next_time(b->stream));

    return order ? order : COMPARE(a->number, b->number);
}

/* Unless its stream has ended. */
static bool queue_turn(struct interleaver *interleaver, struct turn *turn, GError **error)
{
    while (!turn->stream || !stream_has_more(turn->stream)) {
        GError *failure = NULL;
        const struct trace_chunk *chunk = traces_next(interleaver->traces, turn->number, &failure);

        if (failure)
            g_propagate_error(error, failure);
        if (!chunk)
            return !failure;
        turn->stream = decoder_start_chunk(interleaver->decoder, chunk);
        progress_step(interleaver->progress);
    }
    g_sequence_insert_sorted(interleaver->queue, turn, compare_turns, NULL);
    return true;
}

static struct turn *first_turn(GSequence *queue)
{
    return g_sequence_is_empty(queue) ? NULL : g_sequence_get(g_sequence_get_begin_iter(queue));
}

static bool take_turns(struct interleaver *interleaver, GError **error)
{
    for (struct turn *turn; (turn = first_turn(interleaver->queue));) {
        g_sequence_remove(g_sequence_get_begin_iter(interleaver->queue));

        const struct turn *next = first_turn(interleaver->queue);
        uint64_t until = next ? stream_next_time(next->stream) : UINT64_MAX;
        if (!decoder_advance(interleaver->decoder, turn->stream, until, error) ||
            !queue_turn(interleaver, turn, error))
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
    g_autofree struct turn *turns = g_new0(struct turn, streams->len);
    g_autoptr(GSequence) queue = g_sequence_new(NULL);
    struct interleaver interleaver = {decoder, traces, queue, &progress};
    for (uint32_t i = 0; i < streams->len; i++) {
        turns[i].number = i;
        if (!queue_turn(&interleaver, &turns[i], error))
            return false;
    }
    return take_turns(&interleaver, error) && decoder_finish(decoder, error);
}
