/*
 * Blocks keep their order. What a taken branch or an indirect call needs beside its block follows the last
 * one.
 */
#include "translate/fragment.h"

#define FRAGMENT_ALIGNMENT 16

struct inner_jump {
    struct jump_site site;
    uint32_t block;
};

struct fragment_writer {
    struct twin *twin;
    struct twin_code *code;
    struct graph *graph;
    struct twin_fragment fragment;
    uint32_t *bounds; /* for each block and one more: no more bytes than this come before its entry */
    GArray *jumps;    /* struct inner_jump, to a block */
    GArray *detours;  /* the same, from a block to its code after the last one */
    GArray *exits;
};

static uint32_t size_of_counter(uint32_t counter, struct counter_room room)
{
    return counter == TWIN_NO_COUNTER ? 0 : twin_size_of_counter(room);
}

/* Whether a block that falls through can do so without a jump. */
static bool falls_into_next(const struct graph *graph, uint32_t index)
{
    return graph_block(graph, index)->stored.fall.target == index + 1 &&
           graph_block(graph, index + 1)->entry == NO_ENTRY;
}

static void bound_sizes(struct fragment_writer *writer)
{
    const struct graph *graph = writer->graph;

    writer->bounds[0] = 0;
    for (guint i = 0; i < graph->blocks->len; i++) {
        const struct graph_block *block = graph_block(graph, i);
        uint32_t size = size_of_counter(block->stored.arrival_counter, block->start_room) +
                        size_of_counter(block->stored.counter, block->own_room) +
                        size_of_counter(block->stored.fall.counter, block->fall_room);

        if (block->entry != NO_ENTRY)
            size += twin_size_of_entry(block->entry);
        if (!falls_into_next(graph, i))
            size += TWIN_SIZE_OF_JUMP;
        for (uint32_t j = 0; j < block->step_count; j++)
            size += twin_size_of_step(graph_step(graph, block, j));
        writer->bounds[i + 1] = writer->bounds[i] + size;
    }
}

/* For a jump near the end of the block `from`. */
static bool is_near(const struct fragment_writer *writer, uint32_t from, uint32_t to)
{
    const struct graph_block *target = graph_block(writer->graph, to);

    if (to <= from)
        return twin_code_next(writer->code) - target->offset < SHORT_JUMP_REACH;
    const struct graph_block *source = graph_block(writer->graph, from);
    uint32_t rest = size_of_counter(source->stored.fall.counter, source->fall_room) + TWIN_SIZE_OF_JUMP;
    uint32_t arrival = target->entry == NO_ENTRY
                           ? 0
                           : twin_size_of_entry(target->entry) +
                                 size_of_counter(target->stored.arrival_counter, target->start_room);

    return rest + writer->bounds[to] - writer->bounds[from + 1] + arrival < SHORT_JUMP_REACH;
}

static void put_counter(struct fragment_writer *writer, uint32_t counter, struct counter_room room)
{
    if (counter != TWIN_NO_COUNTER)
        twin_put_counter(writer->code, writer->fragment.first_counter + counter, room);
}

static void add_inner(GArray *list, struct jump_site site, uint32_t block)
{
    struct inner_jump jump = {site, block};

    g_array_append_val(list, jump);
}

static void add_exit(struct fragment_writer *writer, struct jump_site site, enum twin_entry_kind kind,
                     int64_t address)
{
    struct fragment_exit exit = {site, kind, address};

    g_array_append_val(writer->exits, exit);
}

static void put_jump(struct fragment_writer *writer, uint32_t from, uint32_t target, int64_t address)
{
    if (target == EDGE_LEAVES)
        add_exit(writer, twin_put_jump(writer->code, false, true), ENTRY_DIRECT, address);
    else
        add_inner(writer->jumps, twin_put_jump(writer->code, is_near(writer, from, target), false), target);
}

static void put_plain(struct fragment_writer *writer, const struct step *step, const uint8_t *bytes)
{
    struct twin_site site = {step->address, TWIN_NO_COUNTER, step->length, step->elements};

    if (step->length == LENGTH_REPEATED || step->length == LENGTH_MASKED)
        site.counter = writer->fragment.counter_count++;
    if (step->length != LENGTH_FIXED)
        g_array_append_val(writer->twin->tables[TWIN_SITES], site);
    writer->fragment.has_frame_pointer |= step->sets_frame_pointer;
    twin_put_plain(writer->code, step, bytes, writer->fragment.first_counter + site.counter,
                   step->length == LENGTH_MASKED && twin_ignores_all_flags(writer->twin, step->address));
}

static void put_branch(struct fragment_writer *writer, uint32_t index, const struct step *step,
                       const uint8_t *bytes)
{
    struct twin_edge taken = graph_block(writer->graph, index)->stored.taken;

    if (taken.target == EDGE_LEAVES || taken.counter != TWIN_NO_COUNTER)
        add_inner(writer->detours, twin_put_branch(writer->code, step, bytes, false), index);
    else
        add_inner(writer->jumps,
                  twin_put_branch(writer->code, step, bytes, is_near(writer, index, taken.target)),
                  taken.target);
}

static uint32_t counter_at_end(const struct fragment_writer *writer, uint32_t index)
{
    const struct twin_block *block = &graph_block(writer->graph, index)->stored;

    return block->counter != TWIN_NO_COUNTER && block->counter_address == block->end
               ? writer->fragment.first_counter + block->counter
               : TWIN_NO_COUNTER;
}

static void put_step(struct fragment_writer *writer, uint32_t index, const struct step *step)
{
    const uint8_t *bytes = code_segment_bytes(writer->twin->segment, step->address, step->size);
    struct twin_code *code = writer->code;

    switch ((enum step_kind)step->kind) {
    case STEP_PLAIN:
    case STEP_TRAP:
        put_plain(writer, step, bytes);
        break;
    case STEP_BRANCH:
        put_branch(writer, index, step, bytes);
        break;
    case STEP_JUMP:
        twin_note_jump(code, step);
        put_jump(writer, index, graph_block(writer->graph, index)->stored.taken.target, step->target);
        break;
    case STEP_INDIRECT_JUMP:
        twin_put_indirect_jump(code, step, bytes, counter_at_end(writer, index));
        break;
    case STEP_RETURN:
        twin_put_return(code, step, bytes, counter_at_end(writer, index));
        break;
    case STEP_CALL:
        add_exit(writer, twin_put_call(code, step), ENTRY_CALL, step->target);
        break;
    case STEP_INDIRECT_CALL:
        add_inner(writer->detours, twin_put_indirect_call(code, step, bytes), index);
        break;
    case STEP_SYSTEM_CALL:
        twin_put_system_call(code, &writer->twin->cold, step);
        break;
    case STEP_HOOK:
        twin_put_hook(code, step);
        break;
    }
}

/* What follows a block's last instruction. A call needs nothing, since its return looks for a landing. */
static void put_fall(struct fragment_writer *writer, uint32_t index)
{
    const struct graph *graph = writer->graph;
    const struct graph_block *block = graph_block(graph, index);
    const struct graph_block *next = index + 1 < graph->blocks->len ? graph_block(graph, index + 1) : NULL;
    enum step_kind kind = graph_last_step(graph, block)->kind;
    bool falls = kind == STEP_PLAIN || kind == STEP_BRANCH;
    bool has_arrival = next && next->stored.start == block->stored.end && next->entry == ENTRY_DIRECT;

    put_counter(writer, block->stored.fall.counter, block->fall_room);
    if (falls ? !falls_into_next(graph, index)
              : kind == STEP_TRAP || (kind >= STEP_SYSTEM_CALL && !has_arrival))
        put_jump(writer, index, block->stored.fall.target, block->stored.end);
}

static void put_block(struct fragment_writer *writer, uint32_t index)
{
    struct graph_block *block = graph_block(writer->graph, index);
    const struct twin_block *stored = &block->stored;

    if (block->entry != NO_ENTRY) {
        twin_put_entry(writer->code, block->entry, stored->start);
        twin_add_entry(writer->twin, stored->start, block->entry, twin_code_next(writer->code));
        put_counter(writer, stored->arrival_counter, block->start_room);
    }
    block->offset = twin_code_next(writer->code);
    if (block->entry == NO_ENTRY && stored->counter != TWIN_NO_COUNTER &&
        stored->counter_address == stored->start)
        twin_note_owner(writer->code, stored->start);
    for (uint32_t i = 0; i < block->step_count; i++) {
        const struct step *step = graph_step(writer->graph, block, i);

        if (step->address == stored->counter_address)
            put_counter(writer, stored->counter, block->own_room);
        put_step(writer, index, step);
    }
    if (stored->counter_address == stored->end &&
        !step_looks_up_target(graph_last_step(writer->graph, block)))
        put_counter(writer, stored->counter, block->own_room);
    put_fall(writer, index);
    g_array_append_val(writer->twin->tables[TWIN_BLOCKS], *stored);
}

static void put_detour(struct fragment_writer *writer, const struct inner_jump *jump)
{
    const struct graph_block *block = graph_block(writer->graph, jump->block);
    const struct step *last = graph_last_step(writer->graph, block);

    twin_set_target(writer->code, jump->site, twin_code_next(writer->code));
    twin_note_owner(writer->code, last->address);
    if (last->kind == STEP_INDIRECT_CALL) {
        twin_put_indirect_callee(writer->code, last);
        return;
    }
    put_counter(writer, block->stored.taken.counter, block->taken_room);
    put_jump(writer, writer->graph->blocks->len, block->stored.taken.target, last->target);
}

void fragment_write(struct twin *twin, struct graph *graph, GArray *exits)
{
    g_autofree uint32_t *bounds = g_new0(uint32_t, graph->blocks->len + 1);
    g_autoptr(GArray) jumps = g_array_new(FALSE, FALSE, sizeof(struct inner_jump));
    g_autoptr(GArray) detours = g_array_new(FALSE, FALSE, sizeof(struct inner_jump));
    struct fragment_writer writer = {twin, &twin->hot, graph, .bounds = bounds, jumps, detours, exits};
    struct twin_fragment *fragment = &writer.fragment;

    *fragment = (struct twin_fragment){
        .function_start = (uint32_t)graph->function.start,
        .function_end = (uint32_t)graph->function.end,
        .first_block = twin->tables[TWIN_BLOCKS]->len,
        .block_count = graph->blocks->len,
        .first_site = twin->tables[TWIN_SITES]->len,
        .first_run = twin->tables[TWIN_RUNS]->len,
        .first_counter = twin->counter_count,
        .counter_count = graph->counter_count,
    };
    bound_sizes(&writer);
    twin_align(writer.code, FRAGMENT_ALIGNMENT);
    for (guint i = 0; i < graph->blocks->len; i++)
        put_block(&writer, i);
    for (guint i = 0; i < detours->len; i++)
        put_detour(&writer, &g_array_index(detours, struct inner_jump, i));
    for (guint i = 0; i < jumps->len; i++) {
        const struct inner_jump *jump = &g_array_index(jumps, struct inner_jump, i);

        twin_set_target(writer.code, jump->site, graph_block(graph, jump->block)->offset);
    }
    fragment->site_count = twin->tables[TWIN_SITES]->len - fragment->first_site;
    fragment->run_count = twin->tables[TWIN_RUNS]->len - fragment->first_run;
    twin->counter_count += fragment->counter_count;
    g_array_append_val(twin->tables[TWIN_FRAGMENTS], *fragment);
    twin_note_fragment(twin);
}
