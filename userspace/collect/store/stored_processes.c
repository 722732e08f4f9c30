#include "collect/store/stored_processes.h"

#include "collect/snapshot/address_resolver.h"

/* The processes share a round's time, but each may use at least the shortest slice. Most need far less. */
#define ROUND_TIME (500 * NS_PER_MS)
#define SHORTEST_SLICE (100 * NS_PER_MS)
/* Counters that stay the same over one pause are taken to stand still. */
#define SETTLE_PAUSE_MS 20
#define SETTLE_LIMIT (500 * NS_PER_MS)
/* A process whose cut takes longer gets rarer timed cuts of its own, and does not make the others' rarer. */
#define SLOW_CUT (50 * NS_PER_MS)

struct stored_process {
    struct snapshot_state *snapshots;
    uint64_t next_timed_cut_ns; /* 0 unless its cuts are slow */
};

struct stored_processes {
    struct snapshot_output *output;
    const struct piece_rate *piece_rate;
    bool rotates;
    GHashTable *by_id;
    uint32_t highest_id;
    uint64_t slice_ns;          /* in this round */
    uint64_t size_before_slice; /* of the recording */
};

static void stored_process_free(void *process)
{
    snapshot_state_free(((struct stored_process *)process)->snapshots);
    g_free(process);
}

struct stored_processes *stored_processes_new(struct snapshot_output *output,
                                              const struct piece_rate *piece_rate, bool rotates)
{
    struct stored_processes stored = {.output = output,
                                      .piece_rate = piece_rate,
                                      .rotates = rotates,
                                      .by_id = g_hash_table_new_full(NULL, NULL, NULL, stored_process_free)};

    return g_memdup2(&stored, sizeof(stored));
}

void stored_processes_free(struct stored_processes *stored)
{
    g_hash_table_unref(stored->by_id);
    g_free(stored);
}

static struct stored_process *find(const struct stored_processes *stored, uint32_t process)
{
    return g_hash_table_lookup(stored->by_id, GUINT_TO_POINTER(process));
}

static void add_new(struct stored_processes *stored, const GArray *processes)
{
    for (guint i = 0; i < processes->len; i++) {
        uint32_t id = g_array_index(processes, struct process_state, i).id;

        if (find(stored, id))
            continue;
        struct stored_process process = {.snapshots = snapshot_state_new(stored->rotates)};

        g_hash_table_insert(stored->by_id, GUINT_TO_POINTER(id), g_memdup2(&process, sizeof(process)));
        stored->highest_id = MAX(stored->highest_id, id);
    }
}

void stored_processes_begin_round(struct stored_processes *stored, const struct store_round *round)
{
    add_new(stored, round->active);
    add_new(stored, round->retired);
    stored->slice_ns = MAX(ROUND_TIME / MAX(round->active->len + round->retired->len, 1), SHORTEST_SLICE);
}

void stored_processes_remove(struct stored_processes *stored, uint32_t process)
{
    g_hash_table_remove(stored->by_id, GUINT_TO_POINTER(process));
}

static void begin_file(void *id G_GNUC_UNUSED, void *process, void *data G_GNUC_UNUSED)
{
    snapshot_begin_file(((struct stored_process *)process)->snapshots);
}

void stored_processes_begin_file(struct stored_processes *stored)
{
    g_hash_table_foreach(stored->by_id, begin_file, NULL);
}

struct snapshot_state *stored_processes_snapshots(const struct stored_processes *stored, uint32_t process)
{
    return find(stored, process)->snapshots;
}

uint32_t stored_processes_highest_id(const struct stored_processes *stored)
{
    return stored->highest_id;
}

static void begin_slice(struct stored_processes *stored, struct snapshot_state *snapshots, int arena,
                        enum budget_purpose purpose)
{
    stored->size_before_slice = recording_size(stored->output->writer);
    address_resolver_charge_to(stored->output->resolver, snapshot_budget(snapshots));
    budget_begin_slice(snapshot_budget(snapshots), purpose, arena, stored->slice_ns);
}

/* Returns the processor time that the slice took. */
static uint64_t end_slice(struct stored_processes *stored, struct snapshot_state *snapshots)
{
    uint64_t size = recording_size(stored->output->writer);

    return budget_end_slice(snapshot_budget(snapshots), size - MIN(size, stored->size_before_slice));
}

void stored_processes_cut(struct stored_processes *stored, const struct process_state *process,
                          enum piece_cut cut, struct cut_outcome *outcome)
{
    struct stored_process *own = find(stored, process->id);

    if (cut == CUT_TIMED && now_ns() < own->next_timed_cut_ns)
        cut = CUT_RINGS;
    begin_slice(stored, own->snapshots, process->arena, BUDGET_INTERVALS);
    outcome->has_rings |= snapshot_cut_pieces(own->snapshots, stored->output, process, cut);
    uint64_t taken_ns = end_slice(stored, own->snapshots);

    if (taken_ns < SLOW_CUT)
        outcome->cost_ns += taken_ns;
    else if (cut == CUT_TIMED)
        own->next_timed_cut_ns = now_ns() + piece_rate_affordable_spacing(stored->piece_rate, taken_ns);
}

void stored_processes_take_snapshot(struct stored_processes *stored, const struct process_state *process,
                                    const GArray *counts)
{
    struct snapshot_state *snapshots = stored_processes_snapshots(stored, process->id);

    begin_slice(stored, snapshots, process->arena, BUDGET_COUNTS);
    snapshot_take(snapshots, stored->output, process, counts);
    end_slice(stored, snapshots);
}

void stored_processes_write_kept_pieces(struct stored_processes *stored, const struct process_state *process)
{
    struct snapshot_state *snapshots = stored_processes_snapshots(stored, process->id);

    if (!stored->output->parts)
        return;
    begin_slice(stored, snapshots, process->arena, BUDGET_COUNTS);
    snapshot_write_kept_pieces(snapshots, stored->output, process);
    end_slice(stored, snapshots);
}

void stored_processes_note_retired(struct stored_processes *stored, const GArray *retired)
{
    for (guint i = 0; i < retired->len; i++) {
        const struct process_state *process = &g_array_index(retired, struct process_state, i);

        if (snapshot_note_retired(stored_processes_snapshots(stored, process->id)) &&
            stored->piece_rate->interval)
            stored_processes_cut(stored, process, CUT_LAST, &(struct cut_outcome){0});
    }
}

/* A partial snapshot goes on in the next round instead, and a process past its limit is read no more. */
static bool is_unsettled(const struct stored_processes *stored, const struct process_state *process)
{
    struct snapshot_state *snapshots = stored_processes_snapshots(stored, process->id);

    return process->still_running && process->arena >= 0 && !snapshot_is_partial(snapshots) &&
           !snapshot_budget(snapshots)->counts_limit && snapshot_may_be_stale(snapshots);
}

static unsigned count_unsettled(const struct stored_processes *stored, const GArray *retired)
{
    unsigned count = 0;

    for (guint i = 0; i < retired->len; i++)
        count += is_unsettled(stored, &g_array_index(retired, struct process_state, i));
    return count;
}

void stored_processes_settle(struct stored_processes *stored, const GArray *retired)
{
    uint64_t deadline = now_ns() + SETTLE_LIMIT;

    while (count_unsettled(stored, retired) && now_ns() < deadline) {
        sleep_ms(SETTLE_PAUSE_MS);
        for (guint i = 0; i < retired->len; i++) {
            const struct process_state *process = &g_array_index(retired, struct process_state, i);

            if (is_unsettled(stored, process))
                stored_processes_take_snapshot(stored, process, NULL);
        }
    }
    loss_counts_add(stored->output->loss_counts, LOSS_UNSETTLED, NULL, count_unsettled(stored, retired));
}
