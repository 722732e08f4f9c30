/* The way of a trace from a ring in a made-up arena to a sink, or to compressed frames. */
#include "collect/trace/ring_reader.h"
#include "collect/trace/trace_rings.h"
#include "fake_arena.h"

#include <zstd.h>

#define FIRST_CHUNK 4096
#define RING_FIELD(field) offsetof(struct trace_ring, field)
#define PROCESS_ID 1

/* Thread N, from 1 up, has its ring in slot N. */
static int arena_with_rings(uint32_t threads)
{
    int arena = fake_arena_new();

    ARENA_SET(arena, header.thread_count, threads);
    for (uint32_t owner = 1; owner <= threads; owner++) {
        ARENA_SET(arena, threads[owner - 1], .session = FAKE_SESSION, .current = 7, .trace = owner);
        fake_arena_put(arena, owner, RING_FIELD(first_chunk), FIRST_CHUNK);
    }
    return arena;
}

/* The chunk is a sync, zeros, and at its very end one byte that is not zero. */
static void add_chunk(int arena, uint32_t owner, uint64_t time, uint32_t size)
{
    uint64_t number = fake_arena_get(arena, owner, RING_FIELD(begun));
    uint64_t start = arena_slot_offset(FAKE_STRIDE, owner) + FIRST_CHUNK +
                     number % TRACE_RING_CHUNKS * 2 * TRACE_CHUNK_BYTES;
    struct trace_sync sync = {.tag = TRACE_TAG_SYNC, .time = time};

    arena_write(arena, start, &sync, sizeof(sync));
    arena_write(arena, start + size - 1, "x", 1);
    fake_arena_put(arena, owner, RING_FIELD(begun), number + 1);
}

static struct ring_cursor *update(GPtrArray *rings, int arena, bool is_last)
{
    trace_rings_update(rings, arena, FAKE_SESSION, is_last);
    return rings->pdata[0];
}

TEST(the_last_two_chunks_are_ready_only_once_their_thread_has_stopped)
{
    g_auto(Descriptor) arena = arena_with_rings(1);
    g_autoptr(GPtrArray) rings = g_ptr_array_new_with_free_func(g_free);

    add_chunk(arena, 1, 10, 200);
    assert_int_equal(update(rings, arena, false)->ready, 0);
    add_chunk(arena, 1, 20, 200);
    add_chunk(arena, 1, 30, 200);
    assert_int_equal(update(rings, arena, false)->ready, 1);
    assert_int_equal(update(rings, arena, true)->ready, 3);

    add_chunk(arena, 1, 40, 200);
    assert_int_equal(update(rings, arena, false)->ready, 3);
    ARENA_SET(arena, threads[0].current, 0);
    assert_int_equal(update(rings, arena, false)->ready, 4);
}

TEST(taking_a_chunk_gives_its_room_back)
{
    g_auto(Descriptor) arena = arena_with_rings(1);
    g_autoptr(GPtrArray) rings = g_ptr_array_new_with_free_func(g_free);
    g_autofree uint8_t *bytes = g_malloc(TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING);

    for (uint32_t number = 0; number < TRACE_RING_CHUNKS + 2; number++) {
        uint32_t size = number == 5 ? TRACE_CHUNK_BYTES : 1000 - number;

        add_chunk(arena, 1, 100 + number, size);
        struct ring_cursor *ring = update(rings, arena, true);

        assert_int_equal(ring_cursor_chunk_time(ring, number, 0), 100 + number);
        assert_int_equal(ring_cursor_chunk_time(ring, number, 500), 500);
        assert_int_equal(ring_cursor_take_chunk(ring, bytes), size);
        assert_int_equal(bytes[size - 1], 'x');
        assert_int_equal(fake_arena_get(arena, 1, RING_FIELD(read)), number + 1);
    }
}

static bool is_damaged_by(size_t field, uint64_t value)
{
    g_auto(Descriptor) arena = arena_with_rings(1);
    g_autoptr(GPtrArray) rings = g_ptr_array_new_with_free_func(g_free);

    add_chunk(arena, 1, 10, 200);
    add_chunk(arena, 1, 20, 200);
    update(rings, arena, true);
    fake_arena_put(arena, 1, field, value);

    const struct ring_cursor *ring = update(rings, arena, true);
    assert_int_equal(ring->ready, ring->is_damaged ? 0 : 2);
    return ring->is_damaged;
}

TEST(a_ring_that_contradicts_itself_is_read_no_further)
{
    assert_false(is_damaged_by(RING_FIELD(gaps), 3));
    assert_true(is_damaged_by(RING_FIELD(begun), 1));
    assert_true(is_damaged_by(RING_FIELD(begun), TRACE_RING_CHUNKS + 1));
    assert_true(is_damaged_by(RING_FIELD(first_chunk), UINT64_MAX));
}

TEST(rings_cannot_claim_more_chunks_than_the_arena_has_pages)
{
    g_auto(Descriptor) arena = arena_with_rings(1);
    g_autoptr(GPtrArray) rings = g_ptr_array_new_with_free_func(g_free);

    ARENA_SET(arena, header.thread_count, 1000);
    for (uint32_t i = 0; i < 1000; i++)
        ARENA_SET(arena, threads[i], .session = FAKE_SESSION, .trace = 1);
    fake_arena_put(arena, 1, RING_FIELD(begun), TRACE_RING_CHUNKS);
    assert_true(update(rings, arena, true)->is_damaged);
}

TEST(rings_of_an_earlier_recording_are_ignored)
{
    g_auto(Descriptor) arena = arena_with_rings(2);
    g_autoptr(GPtrArray) rings = g_ptr_array_new_with_free_func(g_free);

    ARENA_SET(arena, threads[0].session, FAKE_SESSION - 1);
    assert_null(update(rings, arena, true));
    assert_non_null(rings->pdata[1]);
}

static GBytes *decompress(const struct compressor_frame *frame)
{
    void *entries = g_malloc(frame->record.size);

    assert_int_equal(ZSTD_decompress(entries, frame->record.size, frame->compressed, frame->record.stored),
                     frame->record.size);
    return g_bytes_new_take(entries, frame->record.size);
}

TEST(the_compressor_takes_more_frames_than_it_has_threads)
{
    const uint32_t size = 50000;
    struct compressor *compressor = compressor_new(0);
    g_autoptr(GPtrArray) frames = g_ptr_array_new_with_free_func(compressor_frame_free);
    g_autofree uint8_t *expected = g_malloc(size);
    uint64_t total = 0;

    for (uint32_t i = 0; i < 100; i++) {
        struct compressor_frame *frame = compressor_begin_frame(compressor, i, 0);

        assert_false(compressor_frame_is_full(compressor, frame));
        memset(frame->entries, (int)i, size);
        frame->raw_size = frame->record.size = size;
        assert_true(compressor_frame_is_full(compressor, frame));
        compressor_submit(compressor, frame);
        g_ptr_array_add(frames, frame);
    }
    for (uint32_t i = 0; i < frames->len; i++) {
        const struct compressor_frame *frame = frames->pdata[i];

        compressor_wait(compressor, frame);
        g_autoptr(GBytes) entries = decompress(frame);
        assert_memory_equal(g_bytes_get_data(entries, NULL), memset(expected, (int)i, size), size);
        total += frame->record.stored;
    }
    assert_int_equal(compressor_total(compressor), total);

    /* Those frames were repetitive, so the next is not packed. */
    g_ptr_array_add(frames, compressor_begin_frame(compressor, 0, 0));
    assert_true(((const struct compressor_frame *)frames->pdata[0])->packs);
    assert_false(((const struct compressor_frame *)frames->pdata[100])->packs);
    compressor_free(compressor);
}

/* Reads two threads' rings, of a process that has ended. Fails if the sink does. */
static bool read_two_threads(const struct trace_sink *sink, struct trace_batch *batch, GError **error)
{
    g_auto(Descriptor) arena = arena_with_rings(2);
    g_autoptr(GPtrArray) no_files = g_ptr_array_new();
    struct loss_counts *losses = loss_counts_new();
    struct trace_queue *queue = trace_queue_new(&(struct record_options){.sink = sink});

    add_chunk(arena, 1, 10, 300);
    add_chunk(arena, 2, 20, 400);
    add_chunk(arena, 2, 30, 500);
    add_chunk(arena, 1, 40, 600);
    fake_arena_put(arena, 2, RING_FIELD(gaps), 3);
    trace_queue_follow(queue, &(struct process_state){.id = PROCESS_ID, .arena = arena, .files = no_files});
    trace_queue_note_end(queue, PROCESS_ID);

    struct ring_reader *reader = ring_reader_new(queue, sink, FAKE_SESSION, losses);
    *batch = trace_queue_take_last(queue, PROCESS_ID);
    bool is_well = trace_queue_check(queue, error);

    assert_false(trace_queue_is_full(queue));
    ring_reader_free(reader);
    trace_queue_free(queue);
    loss_counts_free(losses);
    return is_well;
}

static void describe_chunk(GString *text, const struct trace_chunk *chunk)
{
    g_string_append_printf(text, "stream %u at %lu: %u|", chunk->stream, chunk->time, chunk->size);
}

TEST(each_threads_chunks_are_gathered_into_a_frame)
{
    g_auto(TraceBatch) batch = {0};
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree uint8_t *room = g_malloc(TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING);

    assert_true(read_two_threads(NULL, &batch, NULL));
    assert_int_equal(batch.streams->len, 2);
    assert_int_equal(g_array_index(batch.streams, struct batched_stream, 1).owner, 2);
    assert_int_equal(g_array_index(batch.streams, struct batched_stream, 1).gaps, 3);
    assert_int_equal(batch.frames->len, 2);
    for (guint i = 0; i < batch.frames->len; i++) {
        const struct compressor_frame *frame = batch.frames->pdata[i];
        g_autoptr(GByteArray) entries = g_bytes_unref_to_array(decompress(frame));
        struct trace_chunk chunk = {.stream = frame->record.stream};
        uint32_t at = 0;

        /* The reader may look a little past the end of an entry. */
        g_byte_array_set_size(entries, entries->len + TRACE_FRAME_MAX_ENTRY);
        for (uint32_t left = frame->record.chunks; left; left--) {
            at += trace_frame_get(entries->data + at, frame->record.size - at, &chunk, room);
            describe_chunk(text, &chunk);
        }
    }
    assert_string_equal(text->str,
                        "stream 0 at 10: 300|stream 0 at 40: 600|stream 1 at 20: 400|stream 1 at 30: 500|");
}

static bool take_three_chunks(void *text, const struct trace_chunk *chunk, GError **error)
{
    describe_chunk(text, chunk);
    return chunk->time < 30 || (fail)(error, DBMBPF_ERROR_SYSTEM, "the sink has had enough");
}

TEST(a_sink_gets_chunks_in_order_of_time_until_it_fails)
{
    g_auto(TraceBatch) batch = {0};
    g_autoptr(GString) text = g_string_new(NULL);
    GError *error = NULL;

    assert_false(read_two_threads(&(struct trace_sink){.take_chunk = take_three_chunks, .data = text}, &batch,
                                  &error));
    expect_error(&error, DBMBPF_ERROR_SYSTEM, "has had enough");
    assert_string_equal(text->str, "stream 0 at 10: 300|stream 1 at 20: 400|stream 1 at 30: 500|");
    assert_int_equal(batch.frames->len, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_two_chunks_are_ready_only_once_their_thread_has_stopped),
        cmocka_unit_test(taking_a_chunk_gives_its_room_back),
        cmocka_unit_test(a_ring_that_contradicts_itself_is_read_no_further),
        cmocka_unit_test(rings_cannot_claim_more_chunks_than_the_arena_has_pages),
        cmocka_unit_test(rings_of_an_earlier_recording_are_ignored),
        cmocka_unit_test(the_compressor_takes_more_frames_than_it_has_threads),
        cmocka_unit_test(each_threads_chunks_are_gathered_into_a_frame),
        cmocka_unit_test(a_sink_gets_chunks_in_order_of_time_until_it_fails),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
