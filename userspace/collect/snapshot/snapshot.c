#include "collect/snapshot/snapshot.h"

#include "collect/arena/arena_tables.h"
#include "collect/snapshot/ebpf_copier.h"
#include "collect/snapshot/set_copier.h"
#include "collect/snapshot/transfer_copier.h"

/* A single tick is no loss: it may fall in the moment that any thread takes to reach its next check. */
#define FEWEST_MISSED_TICKS 2

struct snapshot_state {
    struct process_budget budget;
    struct process_rows *rows;
    struct baseline *baseline; /* NULL without rotation */
    struct set_copier *sets;
    struct transfer_copier *transfers;
    struct piece_builder *pieces;

    bool was_armed;
    bool counts_whole;  /* as in the latest struct arena_view that could be read */
    const char *damage; /* found since the latest snapshot began, or NULL */
    bool is_partial;
    unsigned snapshots_since_retired; /* whole ones */

    /* Of the current file: */
    bool ran_at_rotation;  /* the process was counting as the file began */
    uint64_t missed_ticks; /* see ebpf_copier_run() */
    uint32_t region_names; /* how many of the arena's it holds */
};

struct snapshot_state *snapshot_state_new(bool rotates)
{
    struct snapshot_state *state = g_new0(struct snapshot_state, 1);

    state->rows = process_rows_new();
    state->baseline = rotates ? baseline_new() : NULL;
    state->sets = set_copier_new(state->rows, &state->budget, state->baseline);
    state->transfers = transfer_copier_new(state->rows, &state->budget);
    state->pieces = piece_builder_new(state->rows, &state->budget, state->baseline);
    return state;
}

void snapshot_state_free(struct snapshot_state *state)
{
    piece_builder_free(state->pieces);
    transfer_copier_free(state->transfers);
    set_copier_free(state->sets);
    baseline_free(state->baseline);
    process_rows_free(state->rows);
    g_free(state);
}

struct process_budget *snapshot_budget(struct snapshot_state *state)
{
    return &state->budget;
}

const struct process_rows *snapshot_rows(const struct snapshot_state *state)
{
    return state->rows;
}

static bool read_view(struct snapshot_state *state, struct arena_view *view)
{
    bool is_read = arena_view_read(view);

    if (is_read)
        state->counts_whole = view->counts_whole;
    if (view->damage)
        state->damage = view->damage;
    return is_read;
}

/* After one of these losses, some of the process stays uncounted although the loss's count grows no more. */
static bool has_lasting_effect(enum arena_loss loss)
{
    return loss == ARENA_LOST_THREADS || loss == ARENA_LOST_COUNTER_BASE || loss == ARENA_LOST_MODULES ||
           loss == ARENA_LOST_CHILDREN || loss == ARENA_LOST_INHERITANCES || loss == ARENA_LOST_WAITS ||
           loss == ARENA_LOST_COLLECTOR || loss == ARENA_LOST_CYCLE_COUNTER;
}

/* The loss is the time from the escape, or from the start of the file, until the process's end. */
static void put_escape(const struct arena_view *view)
{
    struct snapshot_output *output = view->output;
    struct moment end = view->process->end;
    uint64_t cycles = end.cycles - CLAMP(view->header.escaped_at, output->start.cycles, end.cycles);
    double part = (double)cycles / (double)MAX(end.cycles - output->start.cycles, 1);

    output->has_losses = true;
    recording_put_loss(output->writer, view->process->id, LOSS_ESCAPED,
                       loss_detail_of_escape(view->header.escape_reason),
                       1 + (uint64_t)(part * (double)(end.ns - MIN(end.ns, output->start.ns)) / NS_PER_MS));
}

static void put_arena_losses(struct snapshot_state *state, const struct arena_view *view)
{
    struct recording_writer *writer = view->output->writer;
    const __u64 *totals = view->header.losses;
    uint32_t process = view->process->id;
    __u64 gains[ARENA_LOSS_COUNT];

    memcpy(gains, totals, sizeof(gains));
    baseline_update_array(state->baseline, arena_totals_key(0, 0), gains, ARENA_LOSS_COUNT);
    for (int i = 0; i < ARENA_LOSS_COUNT; i++) {
        view->output->has_losses |= totals[i] != 0;
        recording_put_loss(writer, process, loss_name_of_arena(i), NULL, gains[i]);
        if (totals[i] > gains[i] && has_lasting_effect(i))
            recording_put_loss(writer, process, LOSS_EARLIER, loss_name_of_arena(i), 1);
    }
    recording_put_loss(writer, process, LOSS_CUT, NULL, state->ran_at_rotation);
    if (view->header.escape_reason)
        put_escape(view);
}

/* A thread's name may change. A thread with a trace needs a row even if it has counted nothing yet. */
static void put_threads(struct snapshot_state *state, const struct arena_view *view)
{
    for (uint32_t owner = 1; owner <= view->header.thread_count; owner++) {
        const struct arena_thread *thread = &view->threads[owner - 1];
        bool is_traced =
            view->output->request->traces && thread->trace && arena_view_is_current(view, thread->session);

        if (is_traced || process_rows_find_thread(state->rows, owner))
            process_rows_put_thread(state->rows, view, owner);
    }
}

static void copy_arena(struct snapshot_state *state, const struct arena_view *view)
{
    bool has_taken_request = arena_view_is_current(view, view->header.session);
    bool is_complete = set_copier_run(state->sets, view) &&
                       (!view->output->request->transfers || transfer_copier_run(state->transfers, view));

    state->is_partial = !is_complete && !state->budget.counts_limit;
    if (state->region_names != view->header.name_count)
        state->region_names = arena_tables_put_names(view->process->arena, view->output->writer);
    put_threads(state, view);
    state->was_armed |= has_taken_request || set_copier_saw_change(state->sets);
    if (has_taken_request)
        put_arena_losses(state, view);
}

static void copy_ebpf_counts(struct snapshot_state *state, struct arena_view *view, const GArray *counts)
{
    /* Until the process is armed, any sets that the counts name are left over from an earlier recording. */
    if (!state->was_armed)
        view->header.slot_count = 0;
    state->missed_ticks += ebpf_copier_run(state->rows, view, counts);
    if (state->missed_ticks < FEWEST_MISSED_TICKS)
        return;
    view->output->has_losses = true;
    recording_put_loss(view->output->writer, view->process->id, LOSS_UNREACHED, NULL, state->missed_ticks);
}

static void put_process(const struct snapshot_state *state, struct snapshot_output *output,
                        const struct process_state *process)
{
    uint64_t start_ns = MAX(process->start.ns, output->start.ns);

    recording_put_process(output->writer, &(struct recording_process){
                                              .id = process->id,
                                              .parent = process->parent,
                                              .pid = (uint32_t)process->pid,
                                              .name = process->name,
                                              .whole = state->counts_whole,
                                              .still_running = process->still_running,
                                              .counted_ns = process->end.ns - MIN(process->end.ns, start_ns),
                                          });
}

void snapshot_take(struct snapshot_state *state, struct snapshot_output *output,
                   const struct process_state *process, const GArray *counts)
{
    g_auto(ArenaView) view = {.output = output, .process = process};
    const struct process_budget *budget = &state->budget;

    if (!state->is_partial) {
        state->damage = NULL;
        set_copier_rewind(state->sets);
        transfer_copier_rewind(state->transfers);
    }
    state->is_partial = false;
    if (!budget->counts_limit && read_view(state, &view))
        copy_arena(state, &view);
    state->snapshots_since_retired += budget->is_retired && !state->is_partial;
    if (budget->counts_limit) {
        recording_put_loss(output->writer, process->id, LOSS_PROCESS_LIMIT, budget->counts_limit, 1);
        output->has_losses = true;
    }
    if (counts)
        copy_ebpf_counts(state, &view, counts);
    put_process(state, output, process);
}

bool snapshot_cut_pieces(struct snapshot_state *state, struct snapshot_output *output,
                         const struct process_state *process, enum piece_cut cut)
{
    g_auto(ArenaView) view = {.output = output, .process = process};

    if (read_view(state, &view))
        piece_builder_cut(state->pieces, &view, cut);
    return piece_builder_has_rings(state->pieces);
}

/* All counters are written again first, so that they are in the same parts as the pieces' changes. */
void snapshot_write_kept_pieces(struct snapshot_state *state, struct snapshot_output *output,
                                const struct process_state *process)
{
    if (!piece_builder_has_kept(state->pieces))
        return;
    state->is_partial = false;
    set_copier_forget_counters(state->sets);
    snapshot_take(state, output, process, NULL);
    if (state->is_partial || state->budget.counts_limit)
        recording_put_loss(output->writer, process->id, LOSS_PIECES, "its counters take too long to read", 1);
    else
        piece_builder_write_kept(state->pieces, output);
}

bool snapshot_note_retired(struct snapshot_state *state)
{
    if (state->budget.is_retired)
        return false;
    state->budget.is_retired = true;
    state->is_partial = false;
    return true;
}

bool snapshot_is_partial(const struct snapshot_state *state)
{
    return state->is_partial;
}

bool snapshot_may_be_stale(const struct snapshot_state *state)
{
    return set_copier_saw_change(state->sets) || state->snapshots_since_retired < 2;
}

bool snapshot_was_armed(const struct snapshot_state *state)
{
    return state->was_armed;
}

void snapshot_report_damage(const struct snapshot_state *state, struct snapshot_output *output)
{
    if (state->damage)
        loss_counts_add(output->loss_counts, LOSS_UNREADABLE_PROCESS, state->damage, 1);
}

/* A rotation splits the counts of whatever functions such a process is in the middle of between two files. */
static bool may_be_counting(const struct snapshot_state *state)
{
    return set_copier_saw_counting(state->sets) || state->is_partial;
}

void snapshot_end_file(const struct snapshot_state *state, struct snapshot_output *output, uint32_t process)
{
    snapshot_report_damage(state, output);
    recording_put_loss(output->writer, process, LOSS_CUT, NULL,
                       state->ran_at_rotation + may_be_counting(state));
}

void snapshot_begin_file(struct snapshot_state *state)
{
    state->ran_at_rotation = may_be_counting(state);
    state->missed_ticks = 0;
    state->region_names = 0;
    state->budget.written_bytes = 0;
    process_rows_begin_file(state->rows);
    baseline_advance(state->baseline);
    piece_builder_begin_file(state->pieces);
    transfer_copier_begin_file(state->transfers);
}
