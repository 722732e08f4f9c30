#include "collect/snapshot/pieces.h"

#include "collect/arena/arena_file.h"
#include "collect/arena/module_loads.h"
#include "collect/snapshot/history.h"
#include "layout/clock.h"
#include "recording/changes.h"
#include "recording/sparse.h"

#define RECORDS_AT_ONCE 4096U
/* So that a piece fits into a row of the recording. Later changes are then in the thread's last interval. */
#define MAX_PIECE_BYTES (256U << 20)
/* Writing more would take longer than a turn. */
#define PIECES_PER_TURN 100000
/* With its empty array. */
#define DRAFT_BYTES UINT64_C(160)

/* One thread's. */
struct draft {
    struct recording_piece piece;
    GByteArray *changes;
    struct change last;
};

struct delta_builder {
    bool has_rings;
    bool goes_by_ticks; /* for good, since a module without the clock has run */
    uint64_t last_tick;
    GHashTable *drafts; /* by owner */
    GHashTable *totals; /* the sparse counters at the last tick, by slot and module */
    GArray *finished;   /* struct draft */
    uint64_t bytes;     /* of the changes in all drafts, and of the totals */
    uint32_t next_ring; /* where the last turn ended */
    const char *limit;  /* the one that was passed, after which there are no more pieces in this file */
};

static void draft_clear(void *draft)
{
    g_byte_array_unref(((struct draft *)draft)->changes);
}

static void draft_free(void *draft)
{
    draft_clear(draft);
    g_free(draft);
}

struct delta_builder *delta_builder_new(void)
{
    struct delta_builder *delta_builder = g_new0(struct delta_builder, 1);

    delta_builder->drafts = g_hash_table_new_full(NULL, NULL, NULL, draft_free);
    delta_builder->totals = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
    delta_builder->finished = g_array_new(FALSE, FALSE, sizeof(struct draft));
    g_array_set_clear_func(delta_builder->finished, draft_clear);
    return delta_builder;
}

void delta_builder_free(struct delta_builder *delta_builder)
{
    g_hash_table_unref(delta_builder->drafts);
    g_hash_table_unref(delta_builder->totals);
    g_array_unref(delta_builder->finished);
    g_free(delta_builder);
}

static void forget(struct delta_builder *delta_builder)
{
    g_hash_table_remove_all(delta_builder->drafts);
    g_hash_table_remove_all(delta_builder->totals);
    delta_builder->bytes = 0;
}

void delta_builder_restart(struct delta_builder *delta_builder)
{
    delta_builder->goes_by_ticks = true;
    delta_builder->last_tick = 0;
    delta_builder->limit = NULL;
    forget(delta_builder);
}

static bool is_within_budget(struct delta_builder *delta_builder, const struct snapshot *snapshot)
{
    const struct history *history = snapshot->history;
    uint64_t entries = delta_builder->finished->len + g_hash_table_size(delta_builder->totals);

    if (delta_builder->limit)
        return false;
    delta_builder->limit = history->limit
                               ? history->limit
                               : budget_check(&history->budget, delta_builder->bytes + entries * DRAFT_BYTES);
    recording_put_loss(snapshot->ledger->writer, snapshot->process->id, LOSS_PIECES, delta_builder->limit,
                       delta_builder->limit != NULL);
    return !delta_builder->limit;
}

bool delta_builder_has_rings(const struct delta_builder *delta_builder)
{
    return delta_builder->has_rings;
}

static uint64_t since_start(const struct snapshot *snapshot, uint64_t cycles)
{
    return cycles - MIN(cycles, snapshot->ledger->start.cycles);
}

static struct draft *draft_of(struct delta_builder *delta_builder, struct snapshot *snapshot, uint32_t owner)
{
    struct draft *draft = g_hash_table_lookup(delta_builder->drafts, GUINT_TO_POINTER(owner));

    if (!draft) {
        draft = g_new(struct draft, 1);
        *draft = (struct draft){.piece.thread = snapshot_register_thread(snapshot, owner),
                                .changes = g_byte_array_new()};
        g_hash_table_insert(delta_builder->drafts, GUINT_TO_POINTER(owner), draft);
    }
    return draft;
}

static void add_change(struct delta_builder *delta_builder, struct draft *draft, struct change change)
{
    guint before = draft->changes->len;

    if (before < MAX_PIECE_BYTES)
        changes_append(draft->changes, &draft->last, change);
    delta_builder->bytes += draft->changes->len - before;
}

static void finish_draft(struct delta_builder *delta_builder, struct draft *draft, uint64_t end)
{
    draft->piece.end = MAX(end, draft->piece.start);
    g_array_append_vals(delta_builder->finished, draft, 1);
    *draft = (struct draft){.piece = {.thread = draft->piece.thread, .start = draft->piece.end},
                            .changes = g_byte_array_new()};
}

/* ---- Rings ---- */

static uint32_t module_number(const struct snapshot *snapshot, uint32_t index)
{
    const GPtrArray *files = snapshot->process->files;
    const struct module_file *file = index < files->len ? files->pdata[index] : NULL;

    return file ? ledger_module(snapshot->ledger, file->number) : 0;
}

/* A launched process does not wait until its modules are known, and the table of sets was read before the
 * ring. */
static bool is_ahead_of_tables(const struct snapshot *snapshot, const struct clock_record *record)
{
    return record->kind == CLOCK_CHANGE &&
           (record->module >= snapshot->process->files->len || !snapshot_has_set(snapshot, record->detail));
}

static void take_record(struct delta_builder *delta_builder, struct snapshot *snapshot, uint32_t owner,
                        struct draft *draft, const struct clock_record *record)
{
    uint32_t module = module_number(snapshot, record->module);

    if (record->kind == CLOCK_CHANGE) {
        if (module && snapshot_counts_set(snapshot, record->detail) &&
            snapshot->sets[record->detail].owner == owner)
            add_change(delta_builder, draft,
                       (struct change){snapshot_register_set(snapshot, record->detail), module, record->slot,
                                       record->value});
        return;
    }
    draft->piece.by_clock = true;
    if (record->kind == CLOCK_START) {
        draft->piece.start = since_start(snapshot, record->value);
    } else if (module && draft->last.module == module && draft->last.slot == record->slot) {
        draft->piece.module = module;
        draft->piece.first_slot = record->slot;
        draft->piece.block = record->detail;
    }
    finish_draft(delta_builder, draft, since_start(snapshot, record->value));
}

/* Returns the position after the last record taken. */
static uint64_t take_records(struct delta_builder *delta_builder, struct snapshot *snapshot, uint32_t owner,
                             uint64_t ring, uint64_t read, uint64_t written, bool is_last)
{
    struct draft *draft = draft_of(delta_builder, snapshot, owner);

    while (read != written) {
        uint64_t index = read % CLOCK_RING_RECORDS;
        size_t count = MIN(written - read, MIN(CLOCK_RING_RECORDS - index, RECORDS_AT_ONCE));
        g_autofree struct clock_record *records = arena_read_table(
            snapshot->process->arena, ring + offsetof(struct clock_ring, records) + index * sizeof(*records),
            count, sizeof(*records));

        for (size_t i = 0; i < count; i++, read++) {
            if (!is_last && is_ahead_of_tables(snapshot, &records[i]))
                return read;
            take_record(delta_builder, snapshot, owner, draft, &records[i]);
        }
    }
    return read;
}

static void empty_ring(struct delta_builder *delta_builder, struct snapshot *snapshot, uint32_t owner,
                       bool is_last)
{
    const struct arena_thread *thread = &snapshot->threads[owner - 1];
    uint64_t ring = arena_slot_offset(snapshot->header.stride, thread->clock);
    int arena = snapshot->process->arena;
    uint64_t read;
    uint64_t written;

    if (!thread->clock || thread->clock >= ARENA_MAX_SLOTS ||
        thread->session != snapshot->ledger->request->session)
        return;
    delta_builder->has_rings = true;
    arena_read(arena, ring + offsetof(struct clock_ring, written), &written, sizeof(written));
    arena_read(arena, ring + offsetof(struct clock_ring, read), &read, sizeof(read));
    if (read == written)
        return;
    /* Even a ring that is not wanted is emptied, since a launched process waits for room. */
    bool is_wanted = !delta_builder->goes_by_ticks && written - read <= CLOCK_RING_RECORDS &&
                     is_within_budget(delta_builder, snapshot);
    read = is_wanted ? take_records(delta_builder, snapshot, owner, ring, read, written, is_last) : written;
    arena_write(arena, ring + offsetof(struct clock_ring, read), &read, sizeof(read));
}

static void empty_rings(struct delta_builder *delta_builder, struct snapshot *snapshot, bool is_last)
{
    uint32_t count = snapshot->header.thread_count;

    for (uint32_t left = count; left; left--) {
        guint before = delta_builder->finished->len;

        delta_builder->next_ring %= count;
        empty_ring(delta_builder, snapshot, ++delta_builder->next_ring, is_last);
        if (!is_last && delta_builder->finished->len > before &&
            (delta_builder->finished->len >= PIECES_PER_TURN ||
             budget_turn_is_over(&snapshot->history->budget)))
            return;
    }
    delta_builder->next_ring = 0;
}

/* ---- Ticks ---- */

static void compare_counters(struct delta_builder *delta_builder, struct snapshot *snapshot, uint32_t slot,
                             const struct loads *loads, struct counter_window *window)
{
    g_autoptr(GBytes) totals = loads_read(loads, window);

    if (!totals)
        return;
    void *key = GSIZE_TO_POINTER(snapshot_key(loads->module, slot));
    GBytes *before = g_hash_table_lookup(delta_builder->totals, key);
    g_autoptr(GBytes) now = baseline_subtract(snapshot->baseline, GPOINTER_TO_SIZE(key), totals);

    if (before ? g_bytes_equal(before, now) : g_bytes_get_size(now) == 0)
        return;
    g_autoptr(GBytes) gains = sparse_combine(now, SPARSE_SUBTRACT, before);
    struct draft *draft = draft_of(delta_builder, snapshot, snapshot->sets[slot].owner);
    uint32_t set = snapshot_register_set(snapshot, slot);

    for (struct sparse_reader reader = sparse_start(gains, loads->counters); sparse_next(&reader);)
        add_change(delta_builder, draft,
                   (struct change){set, loads->module, (uint32_t)reader.index, reader.value});
    delta_builder->bytes += g_bytes_get_size(now) - (before ? g_bytes_get_size(before) : 0);
    g_hash_table_insert(delta_builder->totals, key, g_steal_pointer(&now));
}

static void compare_set(struct delta_builder *delta_builder, struct snapshot *snapshot, uint32_t slot)
{
    struct counter_window window;

    counter_window_start(&window, snapshot->process->arena, arena_slot_offset(snapshot->header.stride, slot));
    for (guint i = 0;
         i < snapshot->modules->len && (!window.has_moved || is_within_budget(delta_builder, snapshot)); i++)
        compare_counters(delta_builder, snapshot, slot, &g_array_index(snapshot->modules, struct loads, i),
                         &window);
}

static void take_tick(struct delta_builder *delta_builder, struct snapshot *snapshot, bool is_last)
{
    /* The round may have begun long before, if it stored a module. */
    uint64_t now =
        since_start(snapshot, is_last || !snapshot->process->still_running ? snapshot->process->end.cycles
                                                                           : machine_cycles());
    GHashTableIter iterator;
    struct draft *draft;

    for (uint32_t slot = 1; slot < snapshot->header.slot_count; slot++) {
        if (snapshot_counts_set(snapshot, slot) && is_within_budget(delta_builder, snapshot))
            compare_set(delta_builder, snapshot, slot);
    }
    g_hash_table_iter_init(&iterator, delta_builder->drafts);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&draft)) {
        draft->piece.start =
            MAX(delta_builder->last_tick, since_start(snapshot, snapshot->process->start.cycles));
        if (draft->changes->len)
            finish_draft(delta_builder, draft, now);
    }
    delta_builder->last_tick = now;
}

static bool lacks_clock(const struct snapshot *snapshot)
{
    for (guint i = 0; i < snapshot->modules->len; i++) {
        if (g_hash_table_contains(snapshot->ledger->without_clock,
                                  GUINT_TO_POINTER(g_array_index(snapshot->modules, struct loads, i).module)))
            return true;
    }
    return false;
}

static int compare_ends(const void *left, const void *right)
{
    const struct recording_piece *a = &((const struct draft *)left)->piece,
                                 *b = &((const struct draft *)right)->piece;

    return a->end != b->end ? (a->end > b->end) - (a->end < b->end)
                            : (a->thread > b->thread) - (a->thread < b->thread);
}

void delta_builder_cut(struct delta_builder *delta_builder, struct snapshot *snapshot, bool is_tick,
                       bool is_last)
{
    if (!delta_builder->goes_by_ticks && lacks_clock(snapshot)) {
        delta_builder->goes_by_ticks = true;
        forget(delta_builder);
    }
    empty_rings(delta_builder, snapshot, is_last);
    if (delta_builder->goes_by_ticks && (is_tick || is_last))
        take_tick(delta_builder, snapshot, is_last);
    g_array_sort(delta_builder->finished, compare_ends);
    for (guint i = 0; i < delta_builder->finished->len; i++) {
        const struct draft *draft = &g_array_index(delta_builder->finished, struct draft, i);

        recording_add_piece(snapshot->ledger->writer, &draft->piece, draft->changes);
        delta_builder->bytes -= draft->changes->len;
    }
    g_array_set_size(delta_builder->finished, 0);
    if (delta_builder->limit)
        forget(delta_builder);
}
