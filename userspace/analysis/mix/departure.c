#include "analysis/mix/departure.h"

static enum departure follow_direct(const struct notes *notes, GBytes *code, const struct block *block,
                                    const struct share *share)
{
    const struct function *function = &notes->functions[block->function];
    struct instruction instruction;

    if (!instruction_decode(function_code_at(function, code, share->address),
                            block->code.end - share->address, function->has_frame_pointer, &instruction))
        return DEPARTURE_OTHER;
    uint64_t target = share->address + (uint64_t)instruction.distance;

    if (range_holds(function->code, target))
        return DEPARTURE_NONE;
    const struct function *callee = notes_find_function(notes, target);

    return callee && callee->refusal == NOTE_COUNTED ? DEPARTURE_NONE : DEPARTURE_OTHER;
}

enum departure departure_of(const struct notes *notes, GBytes *code, const struct block *block,
                            const struct share *share)
{
    switch (share->transfer) {
    case METRIC_RETURN:
        return DEPARTURE_NONE;
    case METRIC_INDIRECT_CALL:
        return DEPARTURE_POINTER;
    case METRIC_INDIRECT_JUMP:
        /* A jump table has an edge to each of its targets. A tail call or a computed goto has none. */
        return block_has_edge(notes, block, NOTE_EDGE_TAKEN) && !block_has_edge(notes, block, NOTE_EDGE_EXIT)
                   ? DEPARTURE_NONE
                   : DEPARTURE_POINTER;
    default:
        return follow_direct(notes, code, block, share);
    }
}
