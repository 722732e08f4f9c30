#include "handmade_trace.h"

#include <string.h>

void handmade_add_block(struct handmade_trace *handmade, const void *code, uint8_t size)
{
    struct function *function = &handmade->function;
    uint64_t start = MAX(function->code.end, HANDMADE_CODE);

    memcpy(handmade->code + (start - HANDMADE_CODE), code, size);
    function->code = (struct address_range){HANDMADE_CODE, start + size};
    function->twin = function->third_body =
        (struct address_range){HANDMADE_TWIN, 2 * (uint64_t)HANDMADE_TWIN};
    handmade->blocks[function->block_count++] = (struct block){
        .code = {start, start + size},
        .twin = function->twin,
        .first_edge = handmade->edge_count,
        .first_site = handmade->site_count,
    };
}

void handmade_add_edge(struct handmade_trace *handmade, enum note_edge_kind kind, uint32_t target)
{
    handmade->edges[handmade->edge_count++] =
        (struct edge){kind <= NOTE_EDGE_TAKEN ? target : NO_BLOCK, NO_COUNTER, kind};
    handmade->blocks[handmade->function.block_count - 1].edge_count++;
}

void handmade_add_site(struct handmade_trace *handmade, enum note_site_kind kind, uint32_t offset,
                       uint8_t captured)
{
    handmade->sites[handmade->site_count++] =
        (struct site){.offset = offset, .kind = kind, .captured = captured};
    handmade->blocks[handmade->function.block_count - 1].site_count++;
}

void handmade_append(struct handmade_trace *handmade, const void *bytes, size_t size)
{
    size = MIN(size, sizeof handmade->chunk - TRACE_CHUNK_PADDING - handmade->size);
    memcpy(handmade->chunk + handmade->size, bytes, size);
    handmade->size += (uint32_t)size;
}

struct trace_totals handmade_decode(struct handmade_trace *handmade, int times, reference_consumer *consume,
                                    void *data)
{
    struct notes notes = {
        .functions = &handmade->function,
        .blocks = handmade->blocks,
        .edges = handmade->edges,
        .sites = handmade->sites,
        .function_count = 1,
        .block_count = handmade->function.block_count,
    };
    g_autoptr(GBytes) code = g_bytes_new(handmade->code, sizeof handmade->code);
    const struct module module = {.identity = "traced", .notes = &notes, .code = code};
    g_autofree uint8_t *bytes = g_memdup2(handmade->chunk, handmade->size + TRACE_CHUNK_PADDING);
    g_autoptr(Decoder) decoder = decoder_new(consume, data);
    struct trace_sink sink = decoder_sink(decoder);
    bool decoded =
        sink.take_load(sink.data, &(struct trace_load){.module = &module, .bias = HANDMADE_BIAS}, NULL);

    for (int i = 0; i < times; i++)
        decoded &=
            sink.take_chunk(sink.data, &(struct trace_chunk){.bytes = bytes, .size = handmade->size}, NULL);
    decoded &= decoder_finish(decoder, NULL);
    g_assert(decoded);
    return decoder_totals(decoder);
}
