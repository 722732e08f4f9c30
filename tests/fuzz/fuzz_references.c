/*
 * Fuzzes the decoder of traces, with any function that the parser of notes would let through and any trace of
 * it.
 */
#include "../unit/handmade_trace.h"
#include "harness.h"
#include "output/traces/each_reference.h"

#define MAX_PER_BLOCK (HANDMADE_MAX_PARTS / HANDMADE_MAX_BLOCKS)

struct fuzz_input {
    const uint8_t *next, *end;
};

/* The next byte, reduced to below `limit`. 0 at the end of the input. */
static uint8_t take(struct fuzz_input *input, unsigned limit)
{
    return input->next < input->end ? *input->next++ % limit : 0;
}

static void add_block(struct handmade_trace *handmade, struct fuzz_input *input, unsigned block_count)
{
    uint8_t size = take(input, 32);

    size = (uint8_t)MIN(size, input->end - input->next);
    handmade_add_block(handmade, input->next, size);
    input->next += size;
    for (unsigned left = take(input, MAX_PER_BLOCK); left; left--) {
        enum note_edge_kind kind = take(input, NOTE_EDGE_KIND_COUNT);

        handmade_add_edge(handmade, kind, take(input, block_count));
    }
    for (unsigned left = take(input, MAX_PER_BLOCK + 1), offset = 0; left; left--) {
        enum note_site_kind kind = take(input, NOTE_SITE_KIND_COUNT);

        offset += take(input, 4);
        if (offset < size + (kind >= NOTE_SITE_CHARGE && kind <= NOTE_SITE_CAPTURE ? 1U : 0U))
            handmade_add_site(handmade, kind, offset, take(input, TRACE_OTHER_CALLEE + 1));
    }
}

/* Random bytes would almost never name a place that exists, so records that have a place get a real one. */
static void add_records(struct handmade_trace *handmade, struct fuzz_input *input)
{
    for (uint8_t byte = TRACE_TAG_SYNC; input->next < input->end; byte = take(input, 256)) {
        uint64_t place = byte >= TRACE_TAG_ABSOLUTE ? HANDMADE_PLACE(take(input, 16)) : 0;

        if (byte == TRACE_TAG_SYNC) {
            struct trace_sync sync = {.tag = byte, .trace_break = take(input, 5), .place = place};

            handmade_append(handmade, &sync, sizeof sync);
            continue;
        }
        handmade_append(handmade, &byte, 1);
        handmade_append(handmade, &place, byte == TRACE_TAG_ABSOLUTE ? sizeof place : 0);
    }
}

static void count_fetch(void *totals, const struct fetch *fetch, uint64_t address)
{
    g_assert(address == fetch->address + HANDMADE_BIAS);
    ((struct trace_totals *)totals)->amounts[METRIC_INSTRUCTIONS] += fetch->kind != METRIC_NOP;
}

static void count_access(void *totals, const struct reference *reference, bool writes G_GNUC_UNUSED,
                         uint64_t address G_GNUC_UNUSED, uint64_t count)
{
    ((struct trace_totals *)totals)->amounts[METRIC_BYTES] += count * reference->bytes;
}

static bool count_batch(void *totals, const struct reference_batch *batch, GError **error G_GNUC_UNUSED)
{
    g_assert(batch->step_count);
    for (const struct trace_step *step = batch->steps; step < batch->steps + batch->step_count; step++) {
        g_assert(step->subblock->index < batch->subblock_count);
    }
    for_each_reference(batch, (struct reference_callbacks){count_fetch, count_access}, totals);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_input input = {data, data + size};
    struct handmade_trace handmade = {0};
    struct trace_totals seen = {0};
    unsigned block_count = 1 + take(&input, HANDMADE_MAX_BLOCKS);

    for (unsigned i = 0; i < block_count; i++)
        add_block(&handmade, &input, block_count);
    add_records(&handmade, &input);

    struct trace_totals totals = handmade_decode(&handmade, 2, count_batch, &seen);
    g_assert(totals.amounts[METRIC_BYTES] == seen.amounts[METRIC_BYTES]);
    g_assert(totals.amounts[METRIC_INSTRUCTIONS] >= seen.amounts[METRIC_INSTRUCTIONS]);
    return 0;
}
