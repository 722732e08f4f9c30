/*
 * usage: large_recording FILE BLOCKS THREADS exact|sampled
 * For the benchmark of `report`. Every thread runs every block; if sampled, in one of its samples.
 */
#include "sample.h"

#include "base/number.h"

#include <stdio.h>

#define DIAMONDS 3
#define FUNCTION_BLOCKS (3 * DIAMONDS + 1)
#define FUNCTION_COUNTERS (DIAMONDS + 1)
#define CODE_BYTES 19

/* A load, an add to memory, an add of a constant and a branch, with random registers and displacements. */
static void make_code(GRand *random, char *code)
{
    static const uint8_t model[CODE_BYTES] = {0x48, 0x8b, 0, 0, 0x48, 0x01, 0,    0,    0x48, 0x05,
                                              0,    0,    0, 0, 0x48, 0x39, 0xc8, 0x75, 0};
    char first = (char)g_rand_int_range(random, 0, 4);
    char second = (char)g_rand_int_range(random, 0, 4);

    memcpy(code, model, CODE_BYTES);
    code[2] = code[6] = (char)(0x40 | first << 3 | second);
    code[3] = (char)(8 * g_rand_int_range(random, 0, 16));
    code[7] = (char)(8 * g_rand_int_range(random, 0, 16));
    memcpy(code + 10, &(uint32_t){g_rand_int(random)}, sizeof(uint32_t));
}

/* A chain of if-else, with a counter on the call and on each `if`. */
static void make_blocks(GRand *random, struct fake_block *blocks, char *code)
{
    for (uint32_t i = 0; i < FUNCTION_BLOCKS; i++, code += CODE_BYTES) {
        make_code(random, code);
        blocks[i] = (struct fake_block){code, CODE_BYTES, .counted = i % 3 == 1, .edge_count = 1};
        blocks[i].edges[0] = (struct fake_edge){NOTE_EDGE_FALL, false, i + (i % 3 == 1 ? 2 : 1)};
        if (i == FUNCTION_BLOCKS - 1)
            blocks[i].edges[0] = (struct fake_edge){NOTE_EDGE_EXIT, false, 0};
        else if (i % 3 == 0)
            blocks[i].edges[blocks[i].edge_count++] = (struct fake_edge){NOTE_EDGE_TAKEN, false, i + 2};
    }
    blocks[0].edges[blocks[0].edge_count++] = (struct fake_edge){NOTE_EDGE_CALLED, true, 0};
}

static struct image *make_image(GRand *random, size_t count)
{
    g_autofree struct fake_function *functions = g_new0(struct fake_function, count);
    g_autofree struct fake_block *blocks = g_new(struct fake_block, count * FUNCTION_BLOCKS);
    g_autofree char *code = g_malloc(count * FUNCTION_BLOCKS * CODE_BYTES);
    g_autoptr(GStringChunk) names = g_string_chunk_new(4096);

    for (size_t i = 0; i < count; i++) {
        g_autofree char *name = g_strdup_printf("function_%zu", i);

        make_blocks(random, blocks + i * FUNCTION_BLOCKS, code + i * FUNCTION_BLOCKS * CODE_BYTES);
        functions[i] =
            (struct fake_function){g_string_chunk_insert(names, name), i ? NULL : "work",
                                   .blocks = blocks + i * FUNCTION_BLOCKS, .block_count = FUNCTION_BLOCKS};
    }
    return fake_image(functions, count);
}

/* Runs one function in `step`, from `first` on. */
static void put_counters(struct recording_writer *writer, GRand *random, uint32_t set, size_t functions,
                         size_t first, size_t step)
{
    g_autofree __u64 *counters = g_new0(__u64, functions * FUNCTION_COUNTERS);

    for (size_t i = first; i < functions; i += step) {
        uint32_t calls = 4 + (g_rand_int(random) >> 22);

        for (uint32_t counter = 0; counter < FUNCTION_COUNTERS; counter++)
            counters[i * FUNCTION_COUNTERS + counter] = calls / (counter + 1);
    }
    recording_put_counters(writer, set, 1, counters, functions * FUNCTION_COUNTERS);
}

static void put_thread(struct recording_writer *writer, GRand *random, uint32_t thread, size_t functions,
                       bool sampled)
{
    uint32_t root = thread * (RECORDING_SAMPLES + 2);
    struct recording_set context = {root + 1,
                                    thread,
                                    root,
                                    REGION("work"),
                                    .entries = 20000,
                                    .counted_entries = sampled ? 0 : 20000,
                                    .cycles = UINT64_C(20000000000)};

    recording_put_thread(writer, &(struct recording_thread){thread, 1, 100 + thread, "worker", 0});
    recording_put_set(writer, &(struct recording_set){.id = root, .thread = thread}, NULL);
    recording_put_set(writer, &context, NULL);
    if (!sampled)
        put_counters(writer, random, context.id, functions, 0, 1);
    for (uint32_t k = 1; sampled && k <= RECORDING_SAMPLES; k++) {
        struct recording_set sample = {
            context.id + k, thread, context.id, context.region, k, .entries = 100, .cycles = 110000000};

        recording_put_set(writer, &sample, NULL);
        put_counters(writer, random, sample.id, functions, (thread + k) % RECORDING_SAMPLES,
                     RECORDING_SAMPLES);
    }
}

static bool write_recording(const char *path, size_t functions, uint32_t threads, bool sampled,
                            GError **error)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(Image) image = make_image(random, functions);
    struct recording_info info = {.scope = SCOPE_COMMAND,
                                  .mode = sampled ? MODE_SAMPLED : MODE_EXACT,
                                  .duration_ns = 10000000000,
                                  .tsc_hz = 2000000000,
                                  .interval = sampled ? 0 : 100000000,
                                  .budget = 0.01,
                                  .burst_share = 0.04};
    g_autoptr(RecordingWriter) writer =
        g_file_set_contents(path, "", 0, error) ? recording_writer_open(path, &info, error) : NULL;

    if (!writer || !sample_store_module(writer, recording_add_module(writer, "00", "large"), image, error))
        return false;
    recording_put_process(writer, &(struct recording_process){
                                      .id = 1, .pid = 100, .name = "large", .counted_ns = info.duration_ns});
    for (uint32_t thread = 1; thread <= threads; thread++)
        put_thread(writer, random, thread, functions, sampled);
    return recording_finish(writer, error);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    uint64_t blocks = 0;
    uint64_t threads = 0;

    if (argc == 5 && number_parse_unsigned("BLOCKS", argv[2], FUNCTION_BLOCKS, 10000000, &blocks, &error) &&
        number_parse_unsigned("THREADS", argv[3], 1, 10000, &threads, &error) &&
        write_recording(argv[1], blocks / FUNCTION_BLOCKS, (uint32_t)threads, g_str_equal(argv[4], "sampled"),
                        &error))
        return 0;
    fprintf(stderr, "%s\n",
            error ? error->message : "usage: large_recording FILE BLOCKS THREADS exact|sampled");
    return 1;
}
