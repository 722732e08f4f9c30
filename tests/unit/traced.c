#include "traced.h"

#include <string.h>

void traced_add_block(struct traced *traced, const void *code, uint8_t size)
{
    struct function *function = &traced->function;
    uint64_t start = MAX(function->code.end, TRACED_CODE);

    memcpy(traced->code + (start - TRACED_CODE), code, size);
    function->code = (struct address_range){TRACED_CODE, start + size};
    function->twin = function->third_body = (struct address_range){TRACED_TWIN, 2 * (uint64_t)TRACED_TWIN};
    traced->blocks[function->block_count++] = (struct block){
        .code = {start, start + size},
        .twin = function->twin,
        .first_edge = traced->edge_count,
        .first_site = traced->site_count,
    };
}

void traced_add_edge(struct traced *traced, enum note_edge_kind kind, uint32_t target)
{
    traced->edges[traced->edge_count++] =
        (struct edge){kind <= NOTE_EDGE_TAKEN ? target : NO_BLOCK, NO_SLOT, kind};
    traced->blocks[traced->function.block_count - 1].edge_count++;
}

void traced_add_site(struct traced *traced, enum note_site_kind kind, uint32_t offset, uint8_t captured)
{
    traced->sites[traced->site_count++] = (struct site){.offset = offset, .kind = kind, .captured = captured};
    traced->blocks[traced->function.block_count - 1].site_count++;
}

void traced_append(struct traced *traced, const void *bytes, size_t size)
{
    size = MIN(size, sizeof traced->chunk - TRACE_CHUNK_PADDING - traced->size);
    memcpy(traced->chunk + traced->size, bytes, size);
    traced->size += (uint32_t)size;
}

struct trace_totals traced_decode(struct traced *traced, int times, reference_consumer *consume, void *data)
{
    struct notes notes = {
        .functions = &traced->function,
        .blocks = traced->blocks,
        .edges = traced->edges,
        .sites = traced->sites,
        .function_count = 1,
        .block_count = traced->function.block_count,
    };
    g_autoptr(GBytes) code = g_bytes_new(traced->code, sizeof traced->code);
    const struct module module = {.identity = "traced", .notes = &notes, .code = code};
    g_autofree uint8_t *bytes = g_memdup2(traced->chunk, traced->size + TRACE_CHUNK_PADDING);
    g_autoptr(Decoder) decoder = decoder_new(consume, data);
    struct trace_sink sink = decoder_sink(decoder);
    bool decoded =
        sink.take_load(sink.data, &(struct trace_load){.module = &module, .bias = TRACED_BIAS}, NULL);

    for (int i = 0; i < times; i++)
        decoded &=
            sink.take_chunk(sink.data, &(struct trace_chunk){.bytes = bytes, .size = traced->size}, NULL);
    decoded &= decoder_finish(decoder, NULL);
    g_assert(decoded);
    return decoder_totals(decoder);
}
