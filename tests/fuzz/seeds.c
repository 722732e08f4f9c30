/*
 * usage: fuzz_seeds PROGRAM
 *
 * Writes the fuzzers' first inputs into the folders elf, notes and recording. They are made from PROGRAM,
 * which is annotated, and from the unit tests' sample.
 */
#include "../unit/sample.h"
#include "recording/losses.h"
#include "recording/piece_changes.h"
#include "recording/sqlite/schema.h"

#include <stdio.h>

static void save(const char *folder, const char *name, const void *data, size_t size)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);

    assert_true(g_file_set_contents_full(path, data, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void save_module(const char *name, const GByteArray *bytes)
{
    g_autoptr(Image) image = open_bytes(bytes, NULL);

    assert_non_null(image);

    GBytes *segments = image_notes(image, NULL)->segments;
    save("elf", name, bytes->data, bytes->len);
    save("notes", name, g_bytes_get_data(segments, NULL), g_bytes_get_size(segments));
}

/* Saves it with small pages, so that a random change is more likely to hit something. */
static void save_recording(const char *name, struct recording_writer *writer)
{
    g_autofree char *sql = g_strdup_printf("PRAGMA page_size = 512; VACUUM INTO 'recording/%s'", name);
    g_autoptr(sqlite3) database = NULL;

    sample_finish(writer);
    sqlite3_open(SAMPLE_PATH, &database);
    assert_int_equal(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
}

static void add_ticks(struct recording_writer *writer, uint32_t set, uint32_t module)
{
    for (uint32_t event = 0; event <= 1; event++) {
        for (enum tick_place place = 0; place < TICK_PLACE_COUNT; place++)
            recording_add_ticks(writer, &(struct recording_ticks){1, set, event, place, module, 1,
                                                                  "libc.so.6", "_Z1fv", 64, 9});
    }
}

static struct recording_writer *add_details(struct recording_writer *writer, uint32_t set)
{
    recording_put_event(writer, &(struct recording_event){1, "instructions", 1000, true});
    recording_put_name(writer, REGION("GET"), "GET");
    recording_put_loss(writer, 1, LOSS_TICKS, "detail", 2);
    recording_put_probes(writer, set, 3, (__u64[HISTOGRAM_BUCKETS]){[40] = 3});
    add_ticks(writer, set, 1);
    return writer;
}

/* The first thread cuts two pieces itself, and then ticks cut both threads'. */
static struct recording_writer *add_pieces(struct recording_writer *writer)
{
    recording_put_info(writer,
                       &(struct recording_info){.interval = 10, .tsc_hz = 1000, .duration_ns = 1U << 31});
    for (uint32_t i = 0; i < 6; i++) {
        g_autoptr(GByteArray) bytes = g_byte_array_new();
        struct recording_piece piece = {i < 4 ? 1 : 2, i, i + 1, i < 2, i < 2, 0, 1};
        struct change last = {0};

        for (uint32_t counter = COUNTER_COPY_LENGTH + 1; counter-- > 0;)
            changes_append(
                bytes, &last,
                (struct change){i < 4 ? SET_OUTER : SET_WORKER_INNER, 1, counter, 1 + 4 * counter});
        recording_add_piece(writer, &piece, bytes);
    }
    return writer;
}

/* One thread has many samples, one has a few, and one inherited the region and has none. */
static struct recording_writer *make_sampled(enum recording_mode mode, bool notes_only)
{
    struct recording_info info = {.mode = mode, .every = 10, .budget = 0.01, .burst_share = 0.1};
    struct recording_writer *writer = sample_start_empty(info, 3, true, notes_only);

    for (uint32_t thread = 1; thread <= 3; thread++) {
        struct recording_set context = {10 * thread,    thread,
                                        thread,         REGION("GET"),
                                        .entries = 400, .counted_entries = mode == MODE_EVERY,
                                        .cycles = 9000, .inherited = thread == 3};

        recording_put_set(writer, &context, NULL);
        for (uint32_t k = 1; thread < 3 && k <= (thread == 1 ? RECORDING_SAMPLES : 2); k++) {
            struct recording_set sample = {context.id + k, thread,       context.id, context.region, k,
                                           .entries = k,   .cycles = 100};

            recording_put_set(writer, &sample, NULL);
            recording_put_counters(writer, sample.id, 1, (__u64[SAMPLE_COUNTERS]){k, 20, 1, 64},
                                   SAMPLE_COUNTERS);
        }
    }
    return add_details(writer, 10);
}

/* Each indirect site goes to its own function, and to a library. */
static void add_targets(struct recording_writer *writer, uint32_t module, const struct notes *notes)
{
    struct recording_transfer transfer = {
        .set = SET_OUTER_INNER, .module = module, .target_file = "libc.so.6", .count = 2, .repeats = 1};

    recording_put_info(writer, &(struct recording_info){.tsc_hz = 1000, .tick_hz = 100, .has_targets = true});
    for (const struct block *block = notes->blocks; block < notes->blocks + notes->block_count; block++) {
        for (uint32_t i = block->first_site; i < block->first_site + block->site_count; i++) {
            transfer.site = block->code.start + notes->sites[i].offset;
            transfer.target_address = block->code.start;
            for (uint32_t inside = 0; notes->sites[i].kind == NOTE_SITE_PATCH && inside <= 1; inside++) {
                transfer.id++;
                transfer.target_module = inside ? module : 0;
                recording_put_transfer(writer, &transfer);
            }
        }
    }
}

static struct recording_writer *make_real(const GByteArray *program)
{
    struct recording_writer *writer = sample_start(true, true);
    g_autoptr(Image) image = open_bytes(program, NULL);
    uint32_t module = recording_add_module(writer, "real", "/bin/real");

    assert_true(sample_store_module(writer, module, image, NULL));
    recording_put_counters(writer, SET_OUTER, module, (__u64[]){1, 1, 1, 1}, 4);
    add_ticks(writer, SET_OUTER, module);
    add_targets(writer, module, image_notes(image, NULL));
    return writer;
}

int main(int argc, char **argv)
{
    char *contents = NULL;
    gsize size = 0;

    if (argc != 2 || !g_file_get_contents(argv[1], &contents, &size, NULL)) {
        fputs("usage: fuzz_seeds PROGRAM\n", stderr);
        return 2;
    }

    g_autoptr(GByteArray) program = g_byte_array_new_take((guint8 *)contents, size);
    g_autoptr(GByteArray) counted = sample_elf(false);
    g_autoptr(GByteArray) notes_only = sample_elf(true);
    save_module("real", program);
    save_module("counted", counted);
    save_module("notes_only", notes_only);
    save_recording("real", make_real(program));
    save_recording("exact", add_details(sample_start(false, true), SET_OUTER));
    save_recording("pieces", add_pieces(sample_start(true, true)));
    save_recording("every", make_sampled(MODE_EVERY, false));
    save_recording("sampled", make_sampled(MODE_SAMPLED, false));
    save_recording("notes_only", make_sampled(MODE_SAMPLED, true));
    return 0;
}
