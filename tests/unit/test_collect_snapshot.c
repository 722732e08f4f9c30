/*
 * Snapshots of a made-up arena, and the collector's own losses, as a reader of the recording then finds them.
 */
#include "collect/kernel/ebpf.h"
#include "collect/snapshot/snapshot.h"
#include "fake_arena.h"
#include "layout/clock.h"
#include "recording/pieces.h"
#include "recording/reader.h"
#include "sample.h"
#include "sparse_text.h"

#define COUNTERS_OFFSET 8192
#define WHOLE_SLICE (3600 * NS_PER_SECOND)
#define STAT(field) offsetof(struct arena_set_stats, field)

/* The slots of the arena. The first stands for a thread of an earlier recording, and stays empty. */
enum {
    OLD_ROOT = 1,
    ROOT,
    OUTER,
    RING,
};

/* One process with the module of sample.h. Its second thread has a root set and the region "outer". */
typedef struct snapshot_rig {
    struct control_request request;
    struct module_file file;
    struct process_state process;
    struct snapshot_output output;
    struct snapshot_state *snapshots;
    struct recording *recording; /* as last read */
} SnapshotRig;

static void open_file(struct snapshot_rig *rig)
{
    struct snapshot_output *output = &rig->output;

    recording_writer_free(output->writer);
    recording_remove(SAMPLE_PATH);
    assert_true(g_file_set_contents_full(SAMPLE_PATH, "", 0, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    output->writer = recording_writer_open(SAMPLE_PATH, &(struct recording_info){.interval = 1000}, NULL);
    output->threads = output->sets = 0;
    assert_int_equal(recording_add_module(output->writer, image_identity(rig->file.image, NULL), "sample"),
                     1);
    assert_true(sample_store_module(output->writer, 1, rig->file.image, NULL));
}

static int make_arena(void)
{
    int arena = fake_arena_new();

    ARENA_SET(arena, header.whole, true);
    ARENA_SET(arena, header.module_count, 1);
    ARENA_SET(arena, header.thread_count, 2);
    ARENA_SET(arena, header.slot_count, OUTER + 1);
    ARENA_SET(arena, modules[0], .counters_offset = COUNTERS_OFFSET,
              .counters_size = SAMPLE_COUNTERS * sizeof(uint64_t));
    ARENA_SET(arena, threads[0], .tid = 100, .session = FAKE_SESSION - 1, .current = OLD_ROOT);
    ARENA_SET(arena, threads[1], .tid = 101, .session = FAKE_SESSION);
    ARENA_SET(arena, sets[OLD_ROOT], .owner = 1);
    ARENA_SET(arena, sets[ROOT], .owner = 2);
    ARENA_SET(arena, sets[OUTER], .owner = 2, .parent = ROOT, .region = REGION("outer"));
    return arena;
}

static struct snapshot_rig *rig_new(void)
{
    struct snapshot_rig *rig = g_new(struct snapshot_rig, 1);
    g_autoptr(GByteArray) elf = sample_elf(false);

    *rig = (struct snapshot_rig){
        .request.session = FAKE_SESSION,
        .file = {.number = 1, .image = open_bytes(elf, NULL), .has_markers = true},
        .process = {.id = 1,
                    .pid = 101,
                    .name = "made-up",
                    .arena = make_arena(),
                    .thread_list = thread_list_new(),
                    .code = code_map_new(),
                    .files = g_ptr_array_new(),
                    .start = {1000, 1000},
                    .end = {5000, 9000}},
        .output = {.loss_counts = loss_counts_new(),
                   .request = &rig->request,
                   .module_numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                   .without_clock = g_hash_table_new(NULL, NULL)},
        .snapshots = snapshot_state_new(true),
    };
    g_ptr_array_add(rig->process.files, &rig->file);
    g_array_append_vals(rig->output.module_numbers, &(uint32_t){1}, 1);
    open_file(rig);
    return rig;
}

static void rig_free(struct snapshot_rig *rig)
{
    g_clear_pointer(&rig->recording, recording_free);
    snapshot_state_free(rig->snapshots);
    recording_writer_free(rig->output.writer);
    loss_counts_free(rig->output.loss_counts);
    g_array_unref(rig->output.module_numbers);
    g_hash_table_unref(rig->output.without_clock);
    process_state_release(&rig->process);
    image_free(rig->file.image);
    g_free(rig);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SnapshotRig, rig_free)

static void put_counter(const struct snapshot_rig *rig, uint32_t slot, enum sample_counter counter,
                        uint64_t total)
{
    fake_arena_put(rig->process.arena, slot, COUNTERS_OFFSET + counter * sizeof(uint64_t), total);
}

static void commit_and_read(struct snapshot_rig *rig)
{
    loss_counts_write(rig->output.loss_counts, rig->output.writer);
    assert_true(recording_commit(rig->output.writer, NULL));
    g_clear_pointer(&rig->recording, recording_free);
    rig->recording = recording_read(SAMPLE_PATH, NULL);
    assert_non_null(rig->recording);
}

static void take_in_slice(struct snapshot_rig *rig, uint64_t slice_ns, const GArray *counts)
{
    budget_begin_slice(snapshot_budget(rig->snapshots), BUDGET_COUNTS, rig->process.arena, slice_ns);
    snapshot_take(rig->snapshots, &rig->output, &rig->process, counts);
    commit_and_read(rig);
}

static void take(struct snapshot_rig *rig)
{
    take_in_slice(rig, WHOLE_SLICE, NULL);
}

static void rotate(struct snapshot_rig *rig)
{
    open_file(rig);
    snapshot_begin_file(rig->snapshots);
    loss_counts_begin_file(rig->output.loss_counts);
}

/* `number` is the set's in the recording. */
static const struct set *set_of(const struct snapshot_rig *rig, uint32_t number)
{
    assert_true(number <= rig->recording->sets->len);
    return rig->recording->sets->pdata[number - 1];
}

static void expect_counters(const struct snapshot_rig *rig, uint32_t number, const char *expected)
{
    const struct counters *counters = set_of(rig, number)->counters;

    expect_sparse(counters ? counters->values : NULL, expected);
}

/* The count of one loss, or 0. A NULL `detail` stands for none. */
static uint64_t loss_count(const struct snapshot_rig *rig, const char *name, const char *detail)
{
    for (guint i = 0; i < rig->recording->losses->len; i++) {
        const struct recording_loss *loss = rig->recording->losses->pdata[i];

        if (g_str_equal(loss->name, name) && g_str_equal(loss->detail, detail ? detail : ""))
            return loss->count;
    }
    return 0;
}

TEST(a_snapshot_holds_only_the_threads_and_sets_that_did_something)
{
    g_autoptr(SnapshotRig) rig = rig_new();

    fake_arena_put(rig->process.arena, OUTER, STAT(entries), 2);
    fake_arena_put(rig->process.arena, OUTER, STAT(cycles), 700);
    fake_arena_put(rig->process.arena, OUTER, STAT(latencies[3]), 2);
    put_counter(rig, OUTER, COUNTER_SCALE_CALLS, 2);
    put_counter(rig, OUTER, COUNTER_SCALE_PASSES, 200);
    take(rig);

    const struct set *outer = set_of(rig, 2);
    assert_int_equal(rig->recording->sets->len, 2);
    assert_int_equal(rig->recording->threads->len, 1);
    assert_ptr_equal(outer->parent, set_of(rig, 1));
    assert_true(outer->record.region == REGION("outer"));
    assert_int_equal(outer->record.entries, 2);
    assert_int_equal(outer->record.cycles, 700);
    assert_false(outer->record.open_at_start || outer->record.open_at_end);
    expect_sparse(outer->latencies, "3:2");
    expect_counters(rig, 2, "0:2 1:200");
    assert_int_equal(outer->thread->record.tid, 101);
    assert_string_equal(outer->thread->record.name, "made-up");
    assert_int_equal(outer->thread->process->counted_ns, 4000);
    assert_int_equal(rig->output.entries, 2);
    assert_true(snapshot_was_armed(rig->snapshots));
}

TEST(a_thread_that_is_in_a_region_adds_its_time_so_far)
{
    g_autoptr(SnapshotRig) rig = rig_new();

    ARENA_SET(rig->process.arena, threads[1].current, OUTER);
    ARENA_SET(rig->process.arena, threads[1].since, 8000);
    fake_arena_put(rig->process.arena, OUTER, STAT(cycles), 50);
    take(rig);
    assert_int_equal(set_of(rig, 1)->record.cycles, 0);
    assert_int_equal(set_of(rig, 2)->record.cycles, 1050);
    assert_true(set_of(rig, 2)->record.open_at_start && set_of(rig, 2)->record.open_at_end);
}

TEST(root_sets_count_only_if_the_whole_process_does)
{
    g_autoptr(SnapshotRig) rig = rig_new();

    ARENA_SET(rig->process.arena, header.whole, false);
    put_counter(rig, ROOT, COUNTER_SCALE_CALLS, 1);
    put_counter(rig, OUTER, COUNTER_SCALE_CALLS, 2);
    take(rig);
    expect_counters(rig, 1, "");
    expect_counters(rig, 2, "0:2");
}

TEST(a_retired_process_is_done_when_two_snapshots_agree)
{
    g_autoptr(SnapshotRig) rig = rig_new();

    put_counter(rig, ROOT, COUNTER_SCALE_CALLS, 1);
    take(rig);
    assert_true(snapshot_note_retired(rig->snapshots));
    assert_false(snapshot_note_retired(rig->snapshots));
    take(rig);
    assert_true(snapshot_may_be_stale(rig->snapshots));
    put_counter(rig, ROOT, COUNTER_SCALE_CALLS, 3);
    take(rig);
    assert_true(snapshot_may_be_stale(rig->snapshots));
    take(rig);
    assert_false(snapshot_may_be_stale(rig->snapshots));
    expect_counters(rig, 1, "0:3");
}

TEST(a_partial_snapshot_goes_on_where_it_stopped)
{
    g_autoptr(SnapshotRig) rig = rig_new();

    put_counter(rig, ROOT, COUNTER_SCALE_CALLS, 1);
    put_counter(rig, OUTER, COUNTER_SCALE_CALLS, 2);
    /* A slice of no length has time for one set. */
    take_in_slice(rig, 0, NULL);
    take_in_slice(rig, 0, NULL);
    assert_true(snapshot_is_partial(rig->snapshots));
    assert_int_equal(rig->recording->sets->len, 1);

    put_counter(rig, ROOT, COUNTER_SCALE_CALLS, 5);
    take(rig);
    assert_false(snapshot_is_partial(rig->snapshots));
    expect_counters(rig, 1, "0:1");
    expect_counters(rig, 2, "0:2");
    take(rig);
    expect_counters(rig, 1, "0:5");
}

TEST(a_process_past_its_limit_is_read_no_more)
{
    g_autoptr(SnapshotRig) rig = rig_new();

    put_counter(rig, OUTER, COUNTER_SCALE_CALLS, 2);
    snapshot_budget(rig->snapshots)->written_bytes = UINT64_MAX;
    take(rig);
    snapshot_budget(rig->snapshots)->written_bytes = 0;
    take(rig);
    assert_false(snapshot_is_partial(rig->snapshots));
    assert_int_equal(rig->recording->sets->len, 0);
    assert_int_equal(loss_count(rig, LOSS_PROCESS_LIMIT, "it took too much room in the recording"), 1);
}

static void expect_damage(struct snapshot_rig *rig, const char *detail)
{
    take(rig);
    snapshot_report_damage(rig->snapshots, &rig->output);
    commit_and_read(rig);
    assert_int_equal(loss_count(rig, LOSS_UNREADABLE_PROCESS, detail), 1);
}

TEST(damage_is_reported_and_keeps_what_was_read_before)
{
    g_autoptr(SnapshotRig) rig = rig_new();
    int arena = rig->process.arena;

    put_counter(rig, ROOT, COUNTER_SCALE_CALLS, 1);
    ARENA_SET(arena, sets[OUTER].parent, OUTER);
    expect_damage(rig, "its table of sets was overwritten");
    ARENA_SET(arena, sets[OUTER].parent, ROOT);
    ARENA_SET(arena, modules[0].counters_size, UINT64_MAX);
    expect_damage(rig, "a module's counters do not match its file");
    ARENA_SET(arena, header.magic, 0);
    expect_damage(rig, "the header of its counters was overwritten");
    expect_counters(rig, 1, "0:1");
}

TEST(each_file_holds_only_what_was_gained_during_it)
{
    g_autoptr(SnapshotRig) rig = rig_new();
    const char *no_room = loss_name_of_arena(ARENA_LOST_THREADS);
    int arena = rig->process.arena;

    put_counter(rig, ROOT, COUNTER_SCALE_CALLS, 1);
    put_counter(rig, OUTER, COUNTER_SCALE_CALLS, 2);
    put_counter(rig, OUTER, COUNTER_SCALE_PASSES, 200);
    fake_arena_put(arena, OUTER, STAT(entries), 1);
    ARENA_SET(arena, header.losses[ARENA_LOST_THREADS], 4);
    take(rig);
    assert_int_equal(loss_count(rig, no_room, NULL), 4);
    assert_true(set_of(rig, 2)->record.open_at_end);

    rotate(rig);
    put_counter(rig, OUTER, COUNTER_SCALE_PASSES, 230);
    fake_arena_put(arena, OUTER, STAT(entries), 4);
    take(rig);
    expect_counters(rig, 1, "");
    expect_counters(rig, 2, "1:30");
    assert_int_equal(set_of(rig, 2)->record.entries, 3);
    assert_true(set_of(rig, 2)->record.open_at_start);
    assert_int_equal(loss_count(rig, no_room, NULL), 0);
    assert_int_equal(loss_count(rig, LOSS_EARLIER, no_room), 1);
    assert_int_equal(loss_count(rig, LOSS_CUT, NULL), 1);

    rotate(rig);
    take(rig);
    assert_int_equal(rig->recording->sets->len, 0);
}

static uint64_t gain_at(struct baseline *baseline, uint64_t key, __u64 total)
{
    baseline_update_array(baseline, key, &total, 1);
    return total;
}

TEST(a_total_that_falls_and_rises_again_is_written_once)
{
    struct baseline *baseline = baseline_new();

    assert_int_equal(gain_at(baseline, 1, 60), 60);
    assert_int_equal(gain_at(baseline, 1, 100), 100);
    baseline_advance(baseline);
    assert_int_equal(gain_at(baseline, 1, 80), 0);
    assert_int_equal(gain_at(baseline, 2, 80), 80);
    baseline_advance(baseline);
    baseline_advance(baseline);
    assert_int_equal(gain_at(baseline, 1, 110), 10);
    baseline_advance(baseline);
    /* Each of the two arrays is one byte for its index and one for its value. */
    assert_int_equal(baseline_memory(baseline), 4);
    assert_int_equal(gain_at(NULL, 1, 110), 110);
    baseline_free(baseline);
}

TEST(ticks_in_a_dormant_body_show_a_thread_that_is_not_counting)
{
    g_autoptr(SnapshotRig) rig = rig_new();
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(struct ebpf_count));
    const struct ebpf_count some[] = {
        {.key = {.set = OUTER, .kind = EBPF_TICK_DORMANT, .table = 1, .address = DORMANT_ASKED}, .count = 1},
        {.key = {.set = OUTER, .kind = EBPF_TICK_TWIN, .table = 1}, .count = 50},
        {.key = {.set = OUTER, .kind = EBPF_ENTRY}, .count = 3},
        {.key = {.set = UINT32_MAX, .kind = EBPF_ENTRY}, .count = 9},
    };

    g_array_append_vals(counts, some, G_N_ELEMENTS(some));
    take_in_slice(rig, WHOLE_SLICE, counts);
    assert_int_equal(loss_count(rig, LOSS_UNREACHED, NULL), 0);
    take_in_slice(rig, WHOLE_SLICE, counts);
    assert_int_equal(loss_count(rig, LOSS_UNREACHED, NULL), 2);
    assert_int_equal(set_of(rig, 2)->probed_entries, 6);
    assert_int_equal(rig->recording->ticks->len, 2);
}

static bool cut(struct snapshot_rig *rig, enum piece_cut kind)
{
    budget_begin_slice(snapshot_budget(rig->snapshots), BUDGET_INTERVALS, rig->process.arena, WHOLE_SLICE);
    return snapshot_cut_pieces(rig->snapshots, &rig->output, &rig->process, kind);
}

/* A piece is written as "START-END", with " COUNTER+GAIN" for each change and "|" after it. */
static void expect_pieces(struct snapshot_rig *rig, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);

    take(rig);
    g_autoptr(PieceReader) reader = pieces_open(rig->recording, PIECES_BY_END, NULL);
    for (struct stored_piece *piece; (piece = pieces_next(reader, NULL));) {
        g_string_append_printf(text, "%lu-%lu", piece->record.start, piece->record.end);
        for (struct change change = {0}; changes_next(&piece->changes, &change);)
            g_string_append_printf(text, " %u+%lu", change.counter, change.gain);
        g_string_append_c(text, '|');
    }
    assert_string_equal(text->str, expected);
}

TEST(a_timed_cut_makes_a_piece_of_the_changes_since_the_one_before)
{
    g_autoptr(SnapshotRig) rig = rig_new();

    g_hash_table_add(rig->output.without_clock, GUINT_TO_POINTER(1));
    put_counter(rig, ROOT, COUNTER_SCALE_CALLS, 1);
    assert_false(cut(rig, CUT_RINGS));
    put_counter(rig, ROOT, COUNTER_SCALE_PASSES, 10);
    cut(rig, CUT_TIMED);
    rig->process.end.cycles = 9500;
    cut(rig, CUT_TIMED);
    rig->process.end.cycles = 9900;
    put_counter(rig, ROOT, COUNTER_SCALE_PASSES, 14);
    cut(rig, CUT_LAST);
    expect_pieces(rig, "1000-9000 0+1 1+10|9500-9900 1+4|");
}

TEST(a_record_in_a_ring_waits_until_its_set_is_known)
{
    g_autoptr(SnapshotRig) rig = rig_new();
    int arena = rig->process.arena;
    const struct clock_record records[] = {
        {.kind = CLOCK_START, .value = 2000},
        {.kind = CLOCK_CHANGE, .detail = ROOT, .counter = COUNTER_SCALE_PASSES, .value = 7},
        {.kind = CLOCK_CUT, .value = 3000},
        {.kind = CLOCK_CHANGE, .detail = OUTER, .counter = COUNTER_SCALE_CALLS, .value = 1},
        {.kind = CLOCK_CUT, .value = 4000},
    };

    ARENA_SET(arena, threads[1].clock, RING);
    arena_write(arena, arena_slot_offset(FAKE_STRIDE, RING) + offsetof(struct clock_ring, records), records,
                sizeof(records));
    fake_arena_put(arena, RING, offsetof(struct clock_ring, written), G_N_ELEMENTS(records));
    ARENA_SET(arena, header.slot_count, OUTER);
    assert_true(cut(rig, CUT_RINGS));
    assert_int_equal(fake_arena_get(arena, RING, offsetof(struct clock_ring, read)), 3);
    ARENA_SET(arena, header.slot_count, OUTER + 1);
    cut(rig, CUT_RINGS);

    /* A ring that claims more records than it has room for is emptied unread. */
    fake_arena_put(arena, RING, offsetof(struct clock_ring, written), UINT32_MAX);
    cut(rig, CUT_LAST);
    assert_int_equal(fake_arena_get(arena, RING, offsetof(struct clock_ring, read)), UINT32_MAX);
    expect_pieces(rig, "2000-2000|2000-3000 1+7|3000-4000 0+1|");
}

TEST(losses_add_up_and_their_details_are_limited)
{
    g_autoptr(SnapshotRig) rig = rig_new();
    struct loss_counts *losses = rig->output.loss_counts;

    loss_counts_add(losses, LOSS_UNREAD_FILE, "never", 0);
    assert_false(loss_counts_spoils_counts(losses));
    for (int i = 0; i < 300; i++) {
        g_autofree char *detail = g_strdup_printf("file %d", i);

        loss_counts_add(losses, LOSS_UNREAD_FILE, detail, 1);
    }
    loss_counts_add(losses, LOSS_UNREAD_FILE, "file 0", 2);
    commit_and_read(rig);
    assert_true(loss_counts_spoils_counts(losses));
    assert_int_equal(loss_count(rig, LOSS_UNREAD_FILE, "file 0"), 3);
    assert_int_equal(loss_count(rig, LOSS_UNREAD_FILE, "file 255"), 1);
    assert_int_equal(loss_count(rig, LOSS_UNREAD_FILE, NULL), 44);
}

TEST(the_next_file_gets_unwritten_losses_and_a_note_of_lasting_ones)
{
    g_autoptr(SnapshotRig) rig = rig_new();
    struct loss_counts *losses = rig->output.loss_counts;

    loss_counts_add(losses, LOSS_UNREAD_FILE, "library", 1);
    loss_counts_add(losses, LOSS_MISSED, NULL, 1);
    loss_counts_add(losses, LOSS_LATE, NULL, 5);
    commit_and_read(rig);
    loss_counts_add(losses, LOSS_LATE, NULL, 2);
    rotate(rig);
    commit_and_read(rig);
    assert_int_equal(rig->recording->losses->len, 2);
    assert_int_equal(loss_count(rig, LOSS_LATE, NULL), 2);
    assert_int_equal(loss_count(rig, LOSS_EARLIER, LOSS_UNREAD_FILE ": library"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_snapshot_holds_only_the_threads_and_sets_that_did_something),
        SCRATCH_TEST(a_thread_that_is_in_a_region_adds_its_time_so_far),
        SCRATCH_TEST(root_sets_count_only_if_the_whole_process_does),
        SCRATCH_TEST(a_retired_process_is_done_when_two_snapshots_agree),
        SCRATCH_TEST(a_partial_snapshot_goes_on_where_it_stopped),
        SCRATCH_TEST(a_process_past_its_limit_is_read_no_more),
        SCRATCH_TEST(damage_is_reported_and_keeps_what_was_read_before),
        SCRATCH_TEST(each_file_holds_only_what_was_gained_during_it),
        SCRATCH_TEST(a_total_that_falls_and_rises_again_is_written_once),
        SCRATCH_TEST(ticks_in_a_dormant_body_show_a_thread_that_is_not_counting),
        SCRATCH_TEST(a_timed_cut_makes_a_piece_of_the_changes_since_the_one_before),
        SCRATCH_TEST(a_record_in_a_ring_waits_until_its_set_is_known),
        SCRATCH_TEST(losses_add_up_and_their_details_are_limited),
        SCRATCH_TEST(the_next_file_gets_unwritten_losses_and_a_note_of_lasting_ones),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
