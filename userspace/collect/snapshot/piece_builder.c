#include "collect/snapshot/piece_builder.h"

#include "collect/arena/arena_file.h"
#include "layout/clock.h"
#include "recording/piece_changes.h"
#include "recording/sparse.h"

#define RECORDS_AT_ONCE 4096U
/*
 * A piece must fit into a row of the recording. Changes that do not fit end up in the thread's last interval.
 */
#define MAX_PIECE_BYTES (256U << 20)
/* Writing more would take longer than a time slice. */
#define PIECES_PER_SLICE 100000
/* Roughly the memory that a piece or an array of totals takes while it is empty. */
#define EMPTY_PIECE_BYTES UINT64_C(160)

struct unwritten_piece {
    struct recording_piece record;
    GByteArray *changes; /* see recording/piece_changes.h */
    struct change last_change;
};

struct piece_builder {
    struct process_rows *rows;
    const struct process_budget *budget;
    const struct baseline *baseline;

    GHashTable *open_pieces; /* the struct unwritten_piece that each thread is adding to, by owner */
    GArray *ended_pieces;    /* struct unwritten_piece; between cuts, only those that are kept */
    uint64_t bytes;          /* of the changes in both of those, and of `totals` */
    const char *limit;       /* the one that was passed, after which this file gets no more pieces; or NULL */

    bool has_rings;
    uint32_t next_ring; /* the index of the thread at which the last time slice ended */

    bool uses_timed_cuts;    /* once this is set, it stays set */
    uint64_t last_timed_cut; /* in cycles since the file began */
    GHashTable *totals;      /* the sparse counters as of then, less the baseline, by arena_totals_key() */
};

static void piece_clear(void *piece)
{
    g_byte_array_unref(((struct unwritten_piece *)piece)->changes);
}

static void piece_free(void *piece)
{
    piece_clear(piece);
    g_free(piece);
}

struct piece_builder *piece_builder_new(struct process_rows *rows, const struct process_budget *budget,
                                        const struct baseline *baseline)
{
    struct piece_builder builder = {
        .rows = rows,
        .budget = budget,
        .baseline = baseline,
        .open_pieces = g_hash_table_new_full(NULL, NULL, NULL, piece_free),
        .ended_pieces = g_array_new(FALSE, FALSE, sizeof(struct unwritten_piece)),
        .totals = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_bytes_unref),
    };

    g_array_set_clear_func(builder.ended_pieces, piece_clear);
    return g_memdup2(&builder, sizeof(builder));
}

void piece_builder_free(struct piece_builder *builder)
{
    g_hash_table_unref(builder->open_pieces);
    g_hash_table_unref(builder->totals);
    g_array_unref(builder->ended_pieces);
    g_free(builder);
}

static void start_from_zero(struct piece_builder *builder)
{
    g_hash_table_remove_all(builder->open_pieces);
    g_hash_table_remove_all(builder->totals);
    builder->bytes = 0;
}

void piece_builder_begin_file(struct piece_builder *builder)
{
    builder->uses_timed_cuts = true;
    builder->last_timed_cut = 0;
    builder->limit = NULL;
    g_array_set_size(builder->ended_pieces, 0);
    start_from_zero(builder);
}

bool piece_builder_has_rings(const struct piece_builder *builder)
{
    return builder->has_rings;
}

static bool is_within_budget(struct piece_builder *builder, const struct arena_view *view)
{
    const struct process_budget *budget = builder->budget;
    uint64_t entries = builder->ended_pieces->len + g_hash_table_size(builder->totals);

    if (builder->limit)
        return false;
    builder->limit = budget->counts_limit
                         ? budget->counts_limit
                         : budget_check(budget, builder->bytes + entries * EMPTY_PIECE_BYTES);
    if (builder->limit)
        recording_put_loss(view->output->writer, view->process->id, LOSS_PIECES, builder->limit, 1);
    return !builder->limit;
}

static uint64_t since_file_start(const struct arena_view *view, uint64_t cycles)
{
    return cycles - MIN(cycles, view->output->start.cycles);
}

static uint32_t set_number(struct piece_builder *builder, const struct arena_view *view, uint32_t slot)
{
    return process_rows_need_set(builder->rows, view, slot)->record.id;
}

static struct unwritten_piece *open_piece_of(struct piece_builder *builder, const struct arena_view *view,
                                             uint32_t owner)
{
    struct unwritten_piece *piece = g_hash_table_lookup(builder->open_pieces, GUINT_TO_POINTER(owner));

    if (!piece) {
        piece = g_new(struct unwritten_piece, 1);
        *piece =
            (struct unwritten_piece){.record.thread = process_rows_put_thread(builder->rows, view, owner),
                                     .changes = g_byte_array_new()};
        g_hash_table_insert(builder->open_pieces, GUINT_TO_POINTER(owner), piece);
    }
    return piece;
}

static void add_change(struct piece_builder *builder, struct unwritten_piece *piece, struct change change)
{
    guint before = piece->changes->len;

    if (before < MAX_PIECE_BYTES)
        changes_append(piece->changes, &piece->last_change, change);
    builder->bytes += piece->changes->len - before;
}

/* `piece` then becomes the thread's next one. */
static void end_piece(struct piece_builder *builder, struct unwritten_piece *piece, uint64_t end)
{
    piece->record.end = MAX(end, piece->record.start);
    g_array_append_vals(builder->ended_pieces, piece, 1);
    *piece = (struct unwritten_piece){.record = {.thread = piece->record.thread, .start = piece->record.end},
                                      .changes = g_byte_array_new()};
}

/* ---- Rings ---- */

/*
 * A record may name a module that the collector does not know yet, since a launched process does not wait for
 * that. It may also name a set that is newer than the view. Such a record is left for the next cut.
 */
static bool is_newer_than_view(const struct arena_view *view, const struct clock_record *record)
{
    return record->kind == CLOCK_CHANGE &&
           (record->module >= view->process->files->len || !arena_view_has_set(view, record->detail));
}

static void take_record(struct piece_builder *builder, const struct arena_view *view, uint32_t owner,
                        struct unwritten_piece *piece, const struct clock_record *record)
{
    uint32_t module = arena_view_module_number(view, record->module);

    if (record->kind == CLOCK_CHANGE) {
        uint32_t slot = record->detail;

        if (module && arena_view_counts_set(view, slot) && view->sets[slot].owner == owner)
            add_change(
                builder, piece,
                (struct change){set_number(builder, view, slot), module, record->counter, record->value});
        return;
    }
    piece->record.by_clock = true;
    if (record->kind == CLOCK_START) {
        piece->record.start = since_file_start(view, record->value);
    } else if (module && piece->last_change.module == module &&
               piece->last_change.counter == record->counter) {
        piece->record.module = module;
        piece->record.first_counter = record->counter;
        piece->record.block = record->detail;
    }
    end_piece(builder, piece, since_file_start(view, record->value));
}

/* `ring` is an offset in the arena. Returns the position after the last record that was taken. */
static uint64_t take_records(struct piece_builder *builder, const struct arena_view *view, uint32_t owner,
                             uint64_t ring, uint64_t read, uint64_t written, bool is_last)
{
    struct unwritten_piece *piece = open_piece_of(builder, view, owner);

    while (read != written) {
        uint64_t index = read % CLOCK_RING_RECORDS;
        size_t count = MIN(written - read, MIN(CLOCK_RING_RECORDS - index, RECORDS_AT_ONCE));
        g_autofree struct clock_record *records = arena_read_table(
            view->process->arena, ring + offsetof(struct clock_ring, records) + index * sizeof(*records),
            count, sizeof(*records));

        for (size_t i = 0; i < count; i++, read++) {
            if (!is_last && is_newer_than_view(view, &records[i]))
                return read;
            take_record(builder, view, owner, piece, &records[i]);
        }
    }
    return read;
}

static void empty_ring(struct piece_builder *builder, const struct arena_view *view, uint32_t owner,
                       bool is_last)
{
    const struct arena_thread *thread = &view->threads[owner - 1];
    uint64_t ring = arena_view_slot_offset(view, thread->clock);
    int arena = view->process->arena;
    uint64_t read;
    uint64_t written;

    if (!thread->clock || thread->clock >= ARENA_MAX_SLOTS || !arena_view_is_current(view, thread->session))
        return;
    builder->has_rings = true;
    arena_read(arena, ring + offsetof(struct clock_ring, written), &written, sizeof(written));
    arena_read(arena, ring + offsetof(struct clock_ring, read), &read, sizeof(read));
    if (read == written)
        return;
    /* Even a ring whose records are not wanted is emptied, since a launched process waits for room in it. */
    bool is_wanted =
        !builder->uses_timed_cuts && written - read <= CLOCK_RING_RECORDS && is_within_budget(builder, view);
    read = is_wanted ? take_records(builder, view, owner, ring, read, written, is_last) : written;
    arena_write(arena, ring + offsetof(struct clock_ring, read), &read, sizeof(read));
}

/* If the time slice ends first, the next call starts at the next thread, so that no ring is starved. */
static void empty_rings(struct piece_builder *builder, const struct arena_view *view, bool is_last)
{
    uint32_t count = view->header.thread_count;

    for (uint32_t left = count; left; left--) {
        guint before = builder->ended_pieces->len;

        builder->next_ring %= count;
        empty_ring(builder, view, ++builder->next_ring, is_last);
        if (!is_last && builder->ended_pieces->len > before &&
            (builder->ended_pieces->len >= PIECES_PER_SLICE || budget_slice_is_over(builder->budget)))
            return;
    }
    builder->next_ring = 0;
}

/* ---- Timed cuts ---- */

static void compare_counters(struct piece_builder *builder, const struct arena_view *view, uint32_t slot,
                             const struct module_loads *loads, struct counter_window *window)
{
    g_autoptr(GBytes) totals = module_loads_read(loads, window);

    if (!totals)
        return;
    uint64_t key = arena_totals_key(loads->module, slot);
    GBytes *before = g_hash_table_lookup(builder->totals, GSIZE_TO_POINTER(key));
    g_autoptr(GBytes) now = baseline_subtract(builder->baseline, key, totals);

    if (before ? g_bytes_equal(before, now) : g_bytes_get_size(now) == 0)
        return;
    g_autoptr(GBytes) gains = sparse_combine(now, SPARSE_SUBTRACT, before);
    struct unwritten_piece *piece = open_piece_of(builder, view, view->sets[slot].owner);
    uint32_t set = set_number(builder, view, slot);

    for (struct sparse_reader reader = sparse_start(gains, loads->counters); sparse_next(&reader);)
        add_change(builder, piece, (struct change){set, loads->module, (uint32_t)reader.index, reader.value});
    builder->bytes += g_bytes_get_size(now) - (before ? g_bytes_get_size(before) : 0);
    g_hash_table_insert(builder->totals, GSIZE_TO_POINTER(key), g_steal_pointer(&now));
}

static void compare_set(struct piece_builder *builder, const struct arena_view *view, uint32_t slot)
{
    struct counter_window window;

    counter_window_start(&window, view->process->arena, arena_view_slot_offset(view, slot));
    for (guint i = 0; i < view->modules->len && (!window.has_moved || is_within_budget(builder, view)); i++)
        compare_counters(builder, view, slot, &g_array_index(view->modules, struct module_loads, i), &window);
}

static void make_timed_cut(struct piece_builder *builder, const struct arena_view *view, bool is_last)
{
    const struct process_state *process = view->process;
    /*
     * The `end` of a running process is when the round began, which is long ago if the round stored a module.
     */
    uint64_t now =
        since_file_start(view, is_last || !process->still_running ? process->end.cycles : processor_cycles());
    GHashTableIter iterator;
    struct unwritten_piece *piece;

    for (uint32_t slot = 1; slot < view->header.slot_count; slot++) {
        if (arena_view_counts_set(view, slot) && is_within_budget(builder, view))
            compare_set(builder, view, slot);
    }
    g_hash_table_iter_init(&iterator, builder->open_pieces);
    while (g_hash_table_iter_next(&iterator, NULL, (void **)&piece)) {
        piece->record.start = MAX(builder->last_timed_cut, since_file_start(view, process->start.cycles));
        if (piece->changes->len)
            end_piece(builder, piece, now);
    }
    builder->last_timed_cut = now;
}

/* ---- Cutting ---- */

static bool has_module_without_clock(const struct arena_view *view)
{
    for (guint i = 0; i < view->modules->len; i++) {
        uint32_t module = g_array_index(view->modules, struct module_loads, i).module;

        if (g_hash_table_contains(view->output->without_clock, GUINT_TO_POINTER(module)))
            return true;
    }
    return false;
}

static int compare_ends(const void *left, const void *right)
{
    const struct recording_piece *a = &((const struct unwritten_piece *)left)->record;
    const struct recording_piece *b = &((const struct unwritten_piece *)right)->record;

    return a->end != b->end ? (a->end > b->end) - (a->end < b->end)
                            : (a->thread > b->thread) - (a->thread < b->thread);
}

static void write_ended_pieces(struct piece_builder *builder, struct recording_writer *writer)
{
    g_array_sort(builder->ended_pieces, compare_ends);
    for (guint i = 0; i < builder->ended_pieces->len; i++) {
        const struct unwritten_piece *piece =
            &g_array_index(builder->ended_pieces, struct unwritten_piece, i);

        recording_add_piece(writer, &piece->record, piece->changes);
        builder->bytes -= piece->changes->len;
    }
    g_array_set_size(builder->ended_pieces, 0);
}

void piece_builder_cut(struct piece_builder *builder, const struct arena_view *view, enum piece_cut cut)
{
    bool keeps_pieces = view->output->parts != NULL;

    /* What is in no piece is in the thread's last interval, so a short process needs none. */
    if (keeps_pieces && cut == CUT_LAST && !piece_builder_has_kept(builder))
        return;
    if (!builder->uses_timed_cuts && (keeps_pieces || has_module_without_clock(view))) {
        builder->uses_timed_cuts = true;
        start_from_zero(builder);
    }
    empty_rings(builder, view, cut == CUT_LAST);
    if (builder->uses_timed_cuts && cut != CUT_RINGS)
        make_timed_cut(builder, view, cut == CUT_LAST);
    if (!keeps_pieces)
        write_ended_pieces(builder, view->output->writer);
    if (builder->limit)
        start_from_zero(builder);
}

bool piece_builder_has_kept(const struct piece_builder *builder)
{
    return builder->ended_pieces->len != 0;
}

void piece_builder_write_kept(struct piece_builder *builder, struct snapshot_output *output)
{
    for (guint i = 0; i < builder->ended_pieces->len; i++) {
        GByteArray *changes = g_array_index(builder->ended_pieces, struct unwritten_piece, i).changes;

        builder->bytes -= changes->len;
        part_store_renumber_changes(output->parts, output->writer, changes);
        builder->bytes += changes->len;
    }
    write_ended_pieces(builder, output->writer);
}
