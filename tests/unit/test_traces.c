/* Traces as they are stored and read back. */
#include "expect.h"
#include "recording/trace_frame.h"
#include "recording/traces.h"

#include <zstd.h>

#define ROOM (TRACE_CHUNK_BYTES + TRACE_CHUNK_PADDING)

static uint8_t original[ROOM], room[ROOM], entries[2 * TRACE_FRAME_MAX_ENTRY];

TEST(chunks_come_back_as_they_were)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (uint32_t round = 0; round < 120; round++) {
        uint32_t size = round < 100 ? round : TRACE_CHUNK_BYTES - (round - 100);
        struct trace_chunk chunk = {0};

        memset(original, 0, ROOM);
        for (uint32_t i = 0; i < size; i++)
            original[i] = (uint32_t)g_rand_int_range(random, 0, 4) < round % 5 ? g_rand_int(random) | 1 : 0;
        for (int packs = 0; packs <= 1; packs++) {
            const uint8_t *bytes = packs ? original : memcpy(trace_frame_place(entries), original, ROOM);
            uint32_t used =
                trace_frame_put(entries, &(struct trace_chunk){.time = 7, .bytes = bytes, .size = size});

            assert_true(used + ZERO_PACKING_GROUP <= TRACE_FRAME_MAX_ENTRY);
            assert_int_equal(trace_frame_get(entries, used - 1, &chunk, room), 0);
            memset(room, 0xff, ROOM);
            assert_int_equal(trace_frame_get(entries, used, &chunk, room), used);
            assert_int_equal(chunk.time, 7);
            assert_int_equal(chunk.size, size);
            assert_memory_equal(chunk.bytes, original, size + TRACE_CHUNK_PADDING);
        }
    }
}

/* Each chunk is one letter, which is also its time. */
static void add_frame(struct recording_writer *writer, uint32_t stream, const char *letters)
{
    struct recording_frame frame = {stream, (uint8_t)letters[0], (uint32_t)strlen(letters), 0, 0};

    memset(original, 0, ROOM);
    for (; (original[0] = (uint8_t)*letters); letters++)
        frame.size += trace_frame_put(
            entries + frame.size, &(struct trace_chunk){.time = original[0], .bytes = original, .size = 1});
    frame.stored = (uint32_t)ZSTD_compress(room, ROOM, entries, frame.size, 1);
    recording_add_frame(writer, &frame, room);
}

static struct recording_writer *start(void)
{
    struct recording_writer *writer =
        sample_start_empty((struct recording_info){.has_traces = true}, 2, true, false);

    recording_add_slot(writer, 2, 9);
    recording_add_load(writer, &(struct recording_load){1, 0, 1, 0x7000, 50});
    recording_add_load(writer, &(struct recording_load){1, 0, 1, 0x5000, 0});
    recording_put_stream(writer, 0, 1, 0);
    recording_put_stream(writer, 1, 2, 3);
    add_frame(writer, 1, "bc");
    add_frame(writer, 1, "f");
    add_frame(writer, 0, "ade");
    add_frame(writer, 0, "g");
    return writer;
}

/* The bias of each load, and then each stream's chunks with its number. NULL with an error. */
static char *read_all(const struct recording *recording, GError **error)
{
    g_autoptr(Traces) traces = traces_open(recording, error);
    g_autoptr(GString) text = g_string_new(NULL);
    GError *failure = NULL;

    if (!traces)
        return NULL;
    for (guint i = 0; i < traces_loads(traces)->len; i++)
        g_string_append_printf(text, "%" G_GINT64_MODIFIER "x ",
                               g_array_index(traces_loads(traces), struct trace_load, i).bias);
    for (guint stream = 0; !failure && stream < traces_streams(traces)->len; stream++) {
        for (const struct trace_chunk *chunk; (chunk = traces_next(traces, stream, &failure));)
            g_string_append_printf(text, "%s%u", (const char *)chunk->bytes, chunk->stream);
    }
    if (!failure)
        return g_strdup(text->str);
    g_propagate_error(error, failure);
    return NULL;
}

TEST(loads_and_chunks_are_read_in_order)
{
    sample_finish(start());
    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    g_autofree char *text = read_all(recording, NULL);
    g_autoptr(Traces) traces = traces_open(recording, NULL);
    const struct trace_stream *second = &g_array_index(traces_streams(traces), struct trace_stream, 1);

    assert_string_equal(text, "5000 7000 a0d0e0g0b1c1f1");
    assert_int_equal(second->thread->record.tid, 102);
    assert_int_equal(second->chunks, 3);
    assert_int_equal(second->gaps, 3);
    assert_ptr_equal(traces_set(traces, 1, 9)->thread, second->thread);
    assert_null(traces_set(traces, 1, 8));
    assert_null(traces_set(traces, 2, 9));
}

TEST(growing_recording_is_read_as_far_as_it_went)
{
    struct recording_writer *writer = start();

    assert_true(recording_commit(writer, NULL));
    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);

    recording_put_thread(writer, &(struct recording_thread){.id = 3, .process = 1});
    recording_put_stream(writer, 2, 3, 0);
    add_frame(writer, 2, "h");
    add_frame(writer, 0, "i");
    assert_true(recording_commit(writer, NULL));
    g_autofree char *text = read_all(recording, NULL);
    assert_string_equal(text, "5000 7000 a0d0e0g0b1c1f1");
    recording_writer_free(writer);
}

TEST(damage_is_refused)
{
    static const char *const damages[] = {
        "DELETE FROM trace_data WHERE frame = 2",
        "UPDATE trace_data SET data = substr(data, 1, length(data) - 1)",
        "UPDATE trace_data SET data = NULL",
        "UPDATE trace_frames SET size = size + 1",
        "UPDATE trace_frames SET size = 2000000000",
        "UPDATE trace_frames SET stream = 5",
        "UPDATE trace_streams SET thread = 5",
        "UPDATE trace_loads SET module = 5",
        "UPDATE trace_loads SET number = 5000",
        "UPDATE trace_sets SET set_id = 5",
    };

    for (size_t i = 0; i < G_N_ELEMENTS(damages); i++) {
        g_autoptr(GError) error = NULL;

        sample_finish(start());
        sample_alter(damages[i]);
        g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
        assert_null(read_all(recording, &error));
        assert_true(g_error_matches(error, DBMBPF_ERROR, DBMBPF_ERROR_DAMAGED));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(chunks_come_back_as_they_were),
        SCRATCH_TEST(loads_and_chunks_are_read_in_order),
        SCRATCH_TEST(growing_recording_is_read_as_far_as_it_went),
        SCRATCH_TEST(damage_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
