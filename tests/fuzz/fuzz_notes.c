/*
 * Fuzzes the parser of notes, with segments as a recording holds them, and then solves each function's flow.
 */
#include "analysis/counts/flow.h"
#include "elf/note_walk.h"
#include "harness.h"

static void solve(const struct notes *notes, const struct function *function)
{
    g_autoptr(Flow) flow = flow_new(notes, function, NULL);

    if (!flow)
        return;

    g_autofree uint64_t *values = g_new(uint64_t, flow_value_count(flow));
    for (uint32_t i = 0; i < function->counter_count; i++)
        values[i] = i;
    flow_solve(flow, values);
    for (uint32_t i = 0; i < function->block_count; i++)
        g_assert((int64_t)values[flow_value_of_block(flow, i)] >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) segments = g_bytes_new(data, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(Notes) notes = notes_parse(segments, &error);

    g_assert(!notes != !error);
    g_free(notes_find_build_id(segments));
    for (uint32_t i = 0; notes && i < notes->function_count; i++) {
        solve(notes, &notes->functions[i]);
        notes_find_function(notes, notes->functions[i].code.start);
    }
    return 0;
}
