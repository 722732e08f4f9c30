#include "collect/trace/trace_batch.h"

struct trace_batch trace_batch_start(uint32_t process)
{
    return (struct trace_batch){
        .process = process,
        .loads = g_array_new(FALSE, FALSE, sizeof(struct batched_load)),
        .streams = g_array_new(FALSE, FALSE, sizeof(struct batched_stream)),
        .frames = g_ptr_array_new_with_free_func(compressor_frame_free),
    };
}

void trace_batch_clear(struct trace_batch *batch)
{
    g_clear_pointer(&batch->loads, g_array_unref);
    g_clear_pointer(&batch->streams, g_array_unref);
    g_clear_pointer(&batch->frames, g_ptr_array_unref);
}

void trace_batch_write(const struct trace_batch *batch, struct snapshot_output *output,
                       const struct process_rows *rows)
{
    g_autoptr(GHashTable) written_streams = g_hash_table_new(NULL, NULL);
    uint64_t gaps = 0;

    for (guint i = 0; i < batch->loads->len; i++) {
        struct batched_load load = g_array_index(batch->loads, struct batched_load, i);

        load.record.module = snapshot_output_module(output, load.file->number);
        if (load.record.module)
            recording_add_load(output->writer, &load.record);
    }
    for (guint i = 0; i < batch->streams->len; i++) {
        const struct batched_stream *stream = &g_array_index(batch->streams, struct batched_stream, i);
        uint32_t thread = process_rows_find_thread(rows, stream->owner);

        /* The thread lacks a row only if the arena's table was overwritten. */
        if (thread && g_hash_table_add(written_streams, GUINT_TO_POINTER(stream->id)))
            recording_put_stream(output->writer, stream->id, thread, stream->gaps);
        gaps += stream->gaps;
    }
    for (guint i = 0; i < batch->frames->len; i++) {
        const struct compressor_frame *frame = batch->frames->pdata[i];

        if (g_hash_table_contains(written_streams, GUINT_TO_POINTER(frame->record.stream)))
            recording_add_frame(output->writer, &frame->record, frame->compressed);
        else
            loss_counts_add(output->loss_counts, LOSS_TRACE_DAMAGED, NULL, 1);
        output->traces.stored_bytes += frame->record.stored;
    }
    recording_put_loss(output->writer, batch->process, LOSS_TRACE_GAPS, NULL, gaps);
    output->traces.has_gaps |= gaps != 0;
}
