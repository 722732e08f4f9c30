#include "collect/pieces.h"

#include "collect/arena_file.h"
#include "collect/history.h"
#include "collect/loads.h"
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

struct cutter {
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

struct cutter *cutter_new(void)
{
    struct cutter *cutter = g_new0(struct cutter, 1);

    cutter->drafts = g_hash_table_new_full(NULL, NULL, NULL, draft_free);
    cutter->totals = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref);
    cutter->finished = g_array_new(FALSE, FALSE, sizeof(struct draft));
    g_array_set_clear_func(cutter->finished, draft_clear);
    return cutter;
}

void cutter_free(struct cutter *cutter)
{
    g_hash_table_unref(cutter->drafts);
    g_hash_table_unref(cutter->totals);
    g_array_unref(cutter->finished);
    g_free(cutter);
}

static void forget(struct cutter *cutter)
{
    g_hash_table_remove_all(cutter->drafts);
    g_hash_table_remove_all(cutter->totals);
    cutter->bytes = 0;
}

void cutter_restart(struct cutter *cutter)
{
    cutter->goes_by_ticks = true;
    cutter->last_tick = 0;
    cutter->limit = NULL;
    forget(cutter);
}

static bool is_within_budget(struct cutter *cutter, const struct snapshot *snapshot)
{
    const struct history *history = snapshot->history;
    uint64_t entries = cutter->finished->len + g_hash_table_size(cutter->totals);

    if (cutter->limit)
        return false;
    cutter->limit = history->limit ? history->limit
                                   : budget_check(&history->budget, cutter->bytes + entries * DRAFT_BYTES);
    recording_put_loss(snapshot->ledger->writer, snapshot->process->id, LOSS_PIECES, cutter->limit,
                       cutter->limit != NULL);
    return !cutter->limit;
}

bool cutter_has_rings(const struct cutter *cutter)
{
    return cutter->has_rings;
}

static uint64_t since_start(const struct snapshot *snapshot, uint64_t cycles)
{
    return cycles - MIN(cycles, snapshot->ledger->start.cycles);
}

static struct draft *draft_of(struct cutter *cutter, struct snapshot *snapshot, uint32_t owner)
{
    struct draft *draft = g_hash_table_lookup(cutter->drafts, GUINT_TO_POINTER(owner));

    if (!draft) {
        draft = g_new(struct draft, 1);
        *draft = (struct draft){.piece.thread = snapshot_enrol_thread(snapshot, owner),
                                .changes = g_byte_array_new()};
        g_hash_table_insert(cutter->drafts, GUINT_TO_POINTER(owner), draft);
    }
    return draft;
}

static void add_change(struct cutter *cutter, struct draft *draft, struct change change)
{
    guint before = draft->changes->len;

    if (before < MAX_PIECE_BYTES)
        changes_append(draft->changes, &draft->last, change);
    cutter->bytes += draft->changes->len - before;
}

static void finish_draft(struct cutter *cutter, struct draft *draft, uint64_t end)
{
    draft->piece.end = MAX(end, draft->piece.start);
    g_array_append_vals(cutter->finished, draft, 1);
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

static void take_record(struct cutter *cutter, struct snapshot *snapshot, uint32_t owner, struct draft *draft,
                        const struct clock_record *record)
{
    uint32_t module = module_number(snapshot, record->module);

    if (record->kind == CLOCK_CHANGE) {
        if (module && snapshot_counts_set(snapshot, record->detail) &&
            snapshot->sets[record->detail].owner == owner)
            add_change(cutter, draft,
                       (struct change){snapshot_enrol_set(snapshot, record->detail), module, record->slot,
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
    finish_draft(cutter, draft, since_start(snapshot, record->value));
}

/* Returns the position after the last record taken. */
static uint64_t take_records(struct cutter *cutter, struct snapshot *snapshot, uint32_t owner, uint64_t ring,
                             uint64_t read, uint64_t written, bool is_last)
{
    struct draft *draft = draft_of(cutter, snapshot, owner);

    while (read != written) {
        uint64_t index = read % CLOCK_RING_RECORDS;
        size_t count = MIN(written - read, MIN(CLOCK_RING_RECORDS - index, RECORDS_AT_ONCE));
        g_autofree struct clock_record *records = arena_read_table(
            snapshot->process->arena, ring + offsetof(struct clock_ring, records) + index * sizeof(*records),
            count, sizeof(*records));

        for (size_t i = 0; i < count; i++, read++) {
            if (!is_last && is_ahead_of_tables(snapshot, &records[i]))
                return read;
            take_record(cutter, snapshot, owner, draft, &records[i]);
        }
    }
    return read;
}

static void empty_ring(struct cutter *cutter, struct snapshot *snapshot, uint32_t owner, bool is_last)
{
    const struct arena_thread *thread = &snapshot->threads[owner - 1];
    uint64_t ring = arena_slot_offset(snapshot->header.stride, thread->clock);
    int arena = snapshot->process->arena;
    uint64_t read;
    uint64_t written;

    if (!thread->clock || thread->clock >= ARENA_MAX_SLOTS ||
        thread->session != snapshot->ledger->request->session)
        return;
    cutter->has_rings = true;
    arena_read(arena, ring + offsetof(struct clock_ring, written), &written, sizeof(written));
    arena_read(arena, ring + offsetof(struct clock_ring, read), &read, sizeof(read));
    if (read == written)
        return;
    /* Even a ring that is not wanted is emptied, since a launched process waits for room. */
    bool is_wanted =
        !cutter->goes_by_ticks && written - read <= CLOCK_RING_RECORDS && is_within_budget(cutter, snapshot);
    read = is_wanted ? take_records(cutter, snapshot, owner, ring, read, written, is_last) : written;
    arena_write(arena, ring + offsetof(struct clock_ring, read), &read, sizeof(read));
}

static void empty_rings(struct cutter *cutter, struct snapshot *snapshot, bool is_last)
{
    uint32_t count = snapshot->header.thread_count;

    for (uint32_t left = count; left; left--) {
        guint before = cutter->finished->len;

        cutter->next_ring %= count;
        empty_ring(cutter, snapshot, ++cutter->next_ring, is_last);
        if (!is_last && cutter->finished->len > before &&
            (cutter->finished->len >= PIECES_PER_TURN || budget_turn_is_over(&snapshot->history->budget)))
            return;
    }
    cutter->next_ring = 0;
}

/* ---- Ticks ---- */

static void compare_counters(struct cutter *cutter, struct snapshot *snapshot, uint32_t slot,
                             const struct loads *loads, struct counter_window *window)
{
    g_autoptr(GBytes) totals = loads_read(loads, window);

    if (!totals)
        return;
    void *key = GSIZE_TO_POINTER(snapshot_key(loads->module, slot));
    GBytes *before = g_hash_table_lookup(cutter->totals, key);
    g_autoptr(GBytes) now = baseline_subtract(snapshot->baseline, GPOINTER_TO_SIZE(key), totals);

    if (before ? g_bytes_equal(before, now) : g_bytes_get_size(now) == 0)
        return;
    g_autoptr(GBytes) gains = sparse_combine(now, SPARSE_SUBTRACT, before);
    struct draft *draft = draft_of(cutter, snapshot, snapshot->sets[slot].owner);
    uint32_t set = snapshot_enrol_set(snapshot, slot);

    for (struct sparse_reader reader = sparse_start(gains, loads->counters); sparse_next(&reader);)
        add_change(cutter, draft, (struct change){set, loads->module, (uint32_t)reader.index, reader.value});
    cutter->bytes += g_bytes_get_size(now) - (before ? g_bytes_get_size(before) : 0);
    g_hash_table_insert(cutter->totals, key, g_steal_pointer(&now));
}

static void compare_set(struct cutter *cutter, struct snapshot *snapshot, uint32_t slot)
{
    struct counter_window window;

    counter_window_start(&window, snapshot->process->arena, arena_slot_offset(snapshot->header.stride, slot));
    for (guint i = 0; i < snapshot->modules->len && (!window.has_moved || is_within_budget(cutter, snapshot));
         i++)
        compare_counters(cutter, snapshot, slot, &g_array_index(snapshot->modules, struct loads, i), &window);
}

static void take_tick(struct cutter *cutter, struct snapshot *snapshot, bool is_last)
{
    /* The round may have begun long before, if it stored a module. */
    uint64_t now = since_start(
        snapshot, is_last || !snapshot->process->still_running ? snapshot->process->end.cycles : __rdtsc());
    GHashTableIter iterator;
    struct draft *draft;

    for (uint32_t slot = 1; slot < snapshot->header.slot_count; slot++) {
        if (snapshot_counts_set(snapshot, slot) && is_within_budget(cutter, snapshot))
            compare_set(cutter, snapshot, slot);
    }
    g_hash_table_iter_init(&iterator, cutter->drafts);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&draft)) {
        draft->piece.start = MAX(cutter->last_tick, since_start(snapshot, snapshot->process->start.cycles));
        if (draft->changes->len)
            finish_draft(cutter, draft, now);
    }
    cutter->last_tick = now;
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

void cutter_cut(struct cutter *cutter, struct snapshot *snapshot, bool is_tick, bool is_last)
{
    if (!cutter->goes_by_ticks && lacks_clock(snapshot)) {
        cutter->goes_by_ticks = true;
        forget(cutter);
    }
    empty_rings(cutter, snapshot, is_last);
    if (cutter->goes_by_ticks && (is_tick || is_last))
        take_tick(cutter, snapshot, is_last);
    g_array_sort(cutter->finished, compare_ends);
    for (guint i = 0; i < cutter->finished->len; i++) {
        const struct draft *draft = &g_array_index(cutter->finished, struct draft, i);

        recording_add_piece(snapshot->ledger->writer, &draft->piece, draft->changes);
        cutter->bytes -= draft->changes->len;
    }
    g_array_set_size(cutter->finished, 0);
    if (cutter->limit)
        forget(cutter);
}
