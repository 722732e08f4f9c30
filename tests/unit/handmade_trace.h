/* A module of one function with a third body, and its trace, both made by hand. The fuzzer uses it too. */
#pragma once

#include "analysis/trace/decoder.h"

#define HANDMADE_CODE 0x1000
#define HANDMADE_TWIN 0x8000
#define HANDMADE_BIAS 0x500000
#define HANDMADE_PLACE(record) (HANDMADE_BIAS + HANDMADE_TWIN + (record))
#define HANDMADE_MAX_BLOCKS 8
#define HANDMADE_MAX_PARTS 64

/* Starts as zeros. */
struct handmade_trace {
    struct function function;
    struct block blocks[HANDMADE_MAX_BLOCKS];
    struct edge edges[HANDMADE_MAX_PARTS];
    struct site sites[HANDMADE_MAX_PARTS];
    uint32_t edge_count, site_count;
    uint8_t code[HANDMADE_MAX_BLOCKS * UINT8_MAX];
    uint8_t chunk[4096 + TRACE_CHUNK_PADDING];
    uint32_t size;
};

void handmade_add_block(struct handmade_trace *handmade, const void *code, uint8_t size);
/* These two add to the last block. Sites must come in the order of their offsets. */
void handmade_add_edge(struct handmade_trace *handmade, enum note_edge_kind kind, uint32_t target);
void handmade_add_site(struct handmade_trace *handmade, enum note_site_kind kind, uint32_t offset,
                       uint8_t captured);
/* Adds bytes to the chunk, as far as it has room. */
void handmade_append(struct handmade_trace *handmade, const void *bytes, size_t size);

/* Feeds the chunk to a new decoder so many times. */
struct trace_totals handmade_decode(struct handmade_trace *handmade, int times, reference_consumer *consume,
                                    void *data);
