/* A module of one function with a third body, and its trace, both made by hand. The fuzzer uses it too. */
#pragma once

#include "analysis/trace/decoder.h"

#define TRACED_CODE 0x1000
#define TRACED_TWIN 0x8000
#define TRACED_BIAS 0x500000
#define TRACED_PLACE(record) (TRACED_BIAS + TRACED_TWIN + (record))
#define TRACED_MAX_BLOCKS 8
#define TRACED_MAX_PARTS 64

/* Starts as zeros. */
struct traced {
    struct function function;
    struct block blocks[TRACED_MAX_BLOCKS];
    struct edge edges[TRACED_MAX_PARTS];
    struct site sites[TRACED_MAX_PARTS];
    uint32_t edge_count, site_count;
    uint8_t code[TRACED_MAX_BLOCKS * UINT8_MAX];
    uint8_t chunk[4096 + TRACE_CHUNK_PADDING];
    uint32_t size;
};

void traced_add_block(struct traced *traced, const void *code, uint8_t size);
/* To the last block. Sites come in the order of their offsets. */
void traced_add_edge(struct traced *traced, enum note_edge_kind kind, uint32_t target);
void traced_add_site(struct traced *traced, enum note_site_kind kind, uint32_t offset, uint8_t captured);
/* To the chunk, as far as it has room. */
void traced_append(struct traced *traced, const void *bytes, size_t size);

/* Feeds the chunk to a new decoder so many times. */
struct trace_totals traced_decode(struct traced *traced, int times, reference_consumer *consume, void *data);
