#include "sample.h"

#include <sqlite3.h>

#include <stdio.h>

#define ONE_BLOCK                                                                                            \
    .counted = true, .edge_count = 2, .edges = {{NOTE_EDGE_CALLED, false, 0}, {NOTE_EDGE_EXIT, false, 0}}

static const struct fake_block scale[] = {
    {CODE("\x53"), .edge_count = 2, .edges = {{NOTE_EDGE_CALLED, true, 0}, {NOTE_EDGE_FALL, false, 1}}},
    {CODE("\x48\x8b\x07\x48\x89\x06\x75\xf8"), .counted = true, .edge_count = 2,
     .edges = {{NOTE_EDGE_TAKEN, false, 1}, {NOTE_EDGE_FALL, false, 2}}},
    {CODE("\x5b\xc3"), .edge_count = 1, .edges = {{NOTE_EDGE_EXIT, false, 0}}},
};
static const struct fake_block copy[] = {
    {CODE("\xe9\0\1\0\0"), ONE_BLOCK, .site_count = 1, .sites = {{NOTE_SITE_COPY, 0}}}};
static const struct fake_block namesake[] = {{CODE("\xc3"), ONE_BLOCK}};
static const struct fake_block assembly[] = {{CODE("\xf3\xaa\xc3"), ONE_BLOCK}};
static const struct fake_function functions[] = {
    {.name = "scale", .region = "outer", BLOCKS(scale)},
    {.name = "_Z4copyv", .region = "inner", BLOCKS(copy)},
    {.name = "scale", .region = "idle", BLOCKS(namesake)},
    {.name = "assembly", BLOCKS(assembly)},
    {.name = "bare", .refusal = NOTE_REFUSED_NAKED},
};

static const struct fake_block noted_blocks[] = {
    {CODE("\x53")}, {CODE("\x48\x8b\x07\x48\x89\x06\x75\xf8")}, {CODE("\x5b\xc3")}};
static const struct fake_function noted = {
    .name = "scale", .region = "outer", .refusal = NOTE_REFUSED_NOTES_ONLY, BLOCKS(noted_blocks)};

static const struct {
    struct recording_set set;
    const char *region;
    __u64 counters[SAMPLE_COUNTERS];
} sets[] = {
    {{.id = SET_MAIN, .thread = 1, .cycles = 500}, NULL, {[COUNTER_NAMESAKE_CALLS] = 5}},
    {{.id = SET_OUTER, .thread = 1, .parent = SET_MAIN, .entries = 1, .cycles = 2000}, "outer", {1, 100}},
    {{.id = SET_OUTER_INNER, .thread = 1, .parent = SET_OUTER, .entries = 2, .cycles = 6200},
     "inner",
     {0, 0, 2, 1000}},
    {{.id = SET_WORKER, .thread = 2}, NULL, {0}},
    {{.id = SET_WORKER_INNER, .thread = 2, .parent = SET_WORKER, .entries = 98, .cycles = 980},
     "inner",
     {2, 10}},
};

static void put_sets(struct recording_writer *writer, uint32_t module)
{
    for (size_t i = 0; i < G_N_ELEMENTS(sets); i++) {
        struct recording_set set = sets[i].set;
        __u64 latencies[HISTOGRAM_BUCKETS] = {0};

        set.region = sets[i].region ? REGION(sets[i].region) : REGION_NONE;
        if (set.entries)
            latencies[histogram_bucket(set.id == SET_OUTER ? 8200 : set.cycles / set.entries)] = set.entries;
        recording_put_set(writer, &set, latencies);
        recording_put_counters(writer, set.id, module, sets[i].counters, SAMPLE_COUNTERS);
    }
}

GByteArray *sample_elf(bool notes_only)
{
    return notes_only ? fake_elf(&noted, 1) : fake_elf(functions, G_N_ELEMENTS(functions));
}

static struct recording_writer *start(struct recording_info info, bool whole, bool notes_only,
                                      bool store_module)
{
    g_autoptr(GByteArray) bytes = sample_elf(notes_only);
    g_autoptr(Image) image = open_bytes(bytes, NULL);

    info.scope = SCOPE_COMMAND;
    info.command = "./sample 'x'";
    info.tsc_hz = 2000000000;
    info.tick_hz = 100;
    info.duration_ns = 9000;
    remove(SAMPLE_PATH);
    assert_true(g_file_set_contents_full(SAMPLE_PATH, "", 0, G_FILE_SET_CONTENTS_NONE, 0600, NULL));

    struct recording_writer *writer = recording_writer_open(SAMPLE_PATH, &info, NULL);
    assert_non_null(writer);

    uint32_t module = recording_add_module(writer, image_identity(image, NULL), "/bin/sample");
    assert_int_equal(recording_add_module(writer, image_identity(image, NULL), "/another/name"), module);
    for (int again = 0; store_module && again < 2; again++)
        assert_true(sample_store_module(writer, module, image, NULL));
    recording_put_process(writer,
                          &(struct recording_process){
                              .id = 1, .pid = 101, .name = "sample", .whole = whole, .counted_ns = 8000});
    return writer;
}

static void put_threads(struct recording_writer *writer, uint32_t count)
{
    for (uint32_t id = 1; id <= count; id++) {
        struct recording_thread thread = {
            .id = id, .process = 1, .tid = 100 + id, .name = id == 1 ? "main" : "worker"};

        recording_put_thread(writer, &thread);
    }
}

struct recording_writer *sample_start(bool whole, bool store_module)
{
    struct recording_writer *writer = start((struct recording_info){0}, whole, false, store_module);

    put_threads(writer, 2);
    put_sets(writer, 1);
    assert_true(recording_commit(writer, NULL));
    return writer;
}

struct recording_writer *sample_start_empty(struct recording_info info, uint32_t threads, bool whole,
                                            bool notes_only)
{
    struct recording_writer *writer = start(info, whole, notes_only, true);

    put_threads(writer, threads);
    for (uint32_t id = 1; id <= threads; id++)
        recording_put_set(writer, &(struct recording_set){.id = id, .thread = id}, NULL);
    return writer;
}

void sample_finish(struct recording_writer *writer)
{
    assert_true(recording_finish(writer, NULL));
    recording_writer_free(writer);
}

void sample_alter(const char *sql)
{
    g_autofree char *script = g_strconcat("DROP TABLE checksums; PRAGMA user_version = 1;", sql, NULL);
    sqlite3 *database = NULL;

    assert_int_equal(sqlite3_open(SAMPLE_PATH, &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, script, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
}

bool sample_store_module(struct recording_writer *writer, uint32_t module, struct image *image,
                         GError **error)
{
    g_autoptr(GBytes) code = image_read_code(image, error);
    g_autoptr(GBytes) lines = g_bytes_new(NULL, 0);

    if (code)
        recording_put_contents(writer, module, image_notes(image, NULL)->segments, code, lines);
    return code != NULL;
}
