/* The trace decoder on handmade records, and its operation writer against direct evaluation. */
#include "analysis/trace/operations.h"
#include "fixture.h"
#include "handmade_trace.h"
#include "output/traces/each_reference.h"

#include <inttypes.h>

#define RDI 7
#define LOOP_TAG TRACE_TAG_OF_BLOCK(1)
#define END_TAG TRACE_TAG_OF_BLOCK(2)
#define ADD_BLOCK(handmade, code) handmade_add_block(handmade, code, sizeof(code) - 1)

/* A loop that loads from rdi and steps it; and a fourth block that stands for a signal handler. */
static void make_loop(struct handmade_trace *handmade, bool captures)
{
    ADD_BLOCK(handmade, "\x90");
    handmade_add_site(handmade, NOTE_SITE_ABSOLUTE, 0, 0);
    if (captures)
        handmade_add_site(handmade, NOTE_SITE_CAPTURE, 0, RDI);
    handmade_add_edge(handmade, NOTE_EDGE_FALL, 1);
    ADD_BLOCK(handmade, "\x8b\x07\x48\x83\xc7\x10\x75\xf8");
    handmade_add_edge(handmade, NOTE_EDGE_TAKEN, 1);
    handmade_add_edge(handmade, NOTE_EDGE_FALL, 2);
    ADD_BLOCK(handmade, "\xff\xe0");
    handmade_add_edge(handmade, NOTE_EDGE_EXIT, 0);
    ADD_BLOCK(handmade, "\x89\x07\xff\xe0");
    handmade_add_site(handmade, NOTE_SITE_ABSOLUTE, 0, 0);
    handmade_add_site(handmade, NOTE_SITE_CAPTURE, 0, RDI);
    handmade_add_edge(handmade, NOTE_EDGE_EXIT, 0);
}

static void put_sync(struct handmade_trace *handmade, uint32_t record, uint64_t rdi)
{
    struct trace_sync sync = {.tag = TRACE_TAG_SYNC, .place = HANDMADE_PLACE(record), .registers[RDI] = rdi};

    handmade_append(handmade, &sync, sizeof sync);
}

static void put_tag(struct handmade_trace *handmade, uint8_t tag)
{
    handmade_append(handmade, &tag, 1);
}

static void put_absolute(struct handmade_trace *handmade, uint32_t record, uint64_t captured)
{
    put_tag(handmade, TRACE_TAG_ABSOLUTE);
    handmade_append(handmade, (uint64_t[]){HANDMADE_PLACE(record), captured}, 2 * sizeof(uint64_t));
}

static void skip_fetch(void *text G_GNUC_UNUSED, const struct fetch *fetch G_GNUC_UNUSED,
                       uint64_t address G_GNUC_UNUSED)
{
}

static void describe_access(void *text, const struct reference *reference, bool writes, uint64_t address,
                            uint64_t count G_GNUC_UNUSED)
{
    g_string_append_printf(text, " %s%c%" PRIx64, reference->is_unknown ? "?" : "", writes ? 'S' : 'L',
                           address);
}

static bool describe(void *text, const struct reference_batch *batch, GError **error G_GNUC_UNUSED)
{
    g_string_append(text, batch->gap ? " gap" : "");
    for_each_reference(batch, (struct reference_callbacks){skip_fetch, describe_access}, text);
    return true;
}

static struct trace_totals expect(struct handmade_trace *handmade, int times, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct trace_totals totals = handmade_decode(handmade, times, describe, text);

    assert_string_equal(text->str, expected);
    return totals;
}

TEST(handlers_may_come_after_a_sync_and_between_blocks)
{
    struct handmade_trace handmade = {0};

    make_loop(&handmade, true);
    put_sync(&handmade, 1, 0x100);
    for (int i = 0; i < 2; i++) {
        put_absolute(&handmade, 3, 0x900);
        put_tag(&handmade, 0);
        put_tag(&handmade, LOOP_TAG);
    }
    put_sync(&handmade, 3, 0);
    put_absolute(&handmade, 3, 0x800);
    put_tag(&handmade, LOOP_TAG);
    put_tag(&handmade, END_TAG);
    assert_int_equal(expect(&handmade, 1, " S900 L100 S900 L110 S800 L120").undecodable, 0);
}

TEST(nonsense_skips_to_the_next_chunk)
{
    struct handmade_trace handmade = {0};

    make_loop(&handmade, true);
    put_sync(&handmade, 0, 0);
    put_absolute(&handmade, 0, 0x100);
    put_tag(&handmade, LOOP_TAG);
    put_tag(&handmade, TRACE_TAG_FURTHER);
    put_tag(&handmade, LOOP_TAG);
    assert_int_equal(expect(&handmade, 2, " L100 gap L100").undecodable, 2);
}

TEST(a_sync_checks_what_was_followed)
{
    struct handmade_trace handmade = {0};

    make_loop(&handmade, true);
    for (int i = 0; i < 3; i++) {
        put_sync(&handmade, 1, (uint64_t[]){0x100, 0x110, 0x500}[i]);
        put_tag(&handmade, LOOP_TAG);
    }
    assert_int_equal(expect(&handmade, 1, " L100 L110 L500").disagreements, 1);
}

TEST(a_missing_capture_gives_an_unknown_address)
{
    struct handmade_trace handmade = {0};

    make_loop(&handmade, false);
    put_sync(&handmade, 1, 0x100);
    put_tag(&handmade, LOOP_TAG);
    assert_int_equal(expect(&handmade, 1, " ?L0").unknown, 1);
}

/* It uses few registers, so that the formulas often depend on each other. */
static struct effects random_effects(GRand *random)
{
    static const uint8_t variables[] = {0, 1, 2, 3, VARIABLE_ZERO};
    static const uint64_t scales[] = {1, 1, 8, UINT64_MAX, 1U << 30, 1U << 31, 1ULL << 63};
    int width = g_rand_int_range(random, 0, 6);

    return (struct effects){
        .result = (uint8_t)g_rand_int_range(random, 0, 4),
        .value = {variables[g_rand_int_range(random, 0, 5)], variables[g_rand_int_range(random, 0, 5)],
                  width < 2, scales[g_rand_int_range(random, 0, G_N_ELEMENTS(scales))],
                  g_rand_boolean(random) ? g_rand_int(random) : 0},
        .extends_sign = width == 0,
    };
}

TEST(operations_give_what_the_instructions_would)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);

    for (int trial = 0; trial < 5000; trial++) {
        g_autoptr(GArray) operations = g_array_new(false, false, sizeof(struct operation));
        uint64_t variables[VARIABLE_COUNT] = {0}, expected[VARIABLE_COUNT] = {0}, words[2];
        struct operation_writer writer;

        for (int i = 0; i < 4; i++)
            variables[i] = expected[i] = g_rand_int(random) * 0x123456789ULL;
        writer_start(&writer, operations);
        for (int i = 0; i < trial % 12; i++) {
            struct effects effects = random_effects(random);
            uint64_t sum = expected[effects.value.base] +
                           expected[effects.value.index] * effects.value.scale + effects.value.offset;

            sum = effects.value.is_narrow ? (uint32_t)sum : sum;
            expected[effects.result] = effects.extends_sign ? (uint64_t)(int64_t)(int32_t)sum : sum;
            writer_apply(&writer, &effects);
        }
        writer_emit(&writer, (struct formula){.base = 0, .index = 1, .scale = 4});
        writer_flush(&writer);

        const struct operation *first = &g_array_index(operations, struct operation, 0);
        assert_ptr_equal(operations_run(first, first + operations->len, variables, words), words + 1);
        assert_int_equal(words[0], expected[0] + 4 * expected[1]);
        assert_memory_equal(variables, expected, TRACE_REGISTERS * sizeof(uint64_t));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(handlers_may_come_after_a_sync_and_between_blocks),
        cmocka_unit_test(nonsense_skips_to_the_next_chunk),
        cmocka_unit_test(a_sync_checks_what_was_followed),
        cmocka_unit_test(a_missing_capture_gives_an_unknown_address),
        cmocka_unit_test(operations_give_what_the_instructions_would),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
