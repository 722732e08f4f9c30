/*
 * The mix of blocks of x86-64 code, and the decoders behind it. A mix is compared as text: each share is its
 * opcode and then the metrics that it adds to.
 */
#include "analysis/mix/mix.h"
#include "arch/instruction_outline.h"
#include "arch/x86/instruction_cache.h"
#include "fixture.h"

/* Whether a metric is a sum of others. describe_share() checks those, and leaves them out of the text. */
static bool is_derived(enum metric metric)
{
    return metric == METRIC_LOADS || metric == METRIC_STORES || metric == METRIC_BYTES ||
           metric == METRIC_STACK_BYTES || metric == METRIC_GLOBAL_BYTES || metric == METRIC_OTHER_BYTES;
}

static void describe_share(GString *text, const struct share *share)
{
    const uint32_t *amounts = share->amounts;
    uint32_t touched = amounts[METRIC_READ_BYTES] + amounts[METRIC_WRITTEN_BYTES];

    assert_int_equal(amounts[METRIC_LOADS], amounts[METRIC_STACK_LOADS] + amounts[METRIC_GLOBAL_LOADS] +
                                                amounts[METRIC_OTHER_LOADS]);
    assert_int_equal(amounts[METRIC_STORES], amounts[METRIC_STACK_STORES] + amounts[METRIC_GLOBAL_STORES] +
                                                 amounts[METRIC_OTHER_STORES]);
    assert_int_equal(touched, amounts[METRIC_STACK_BYTES] + amounts[METRIC_GLOBAL_BYTES] +
                                  amounts[METRIC_OTHER_BYTES]);
    assert_int_equal(amounts[METRIC_BYTES],
                     touched + amounts[METRIC_COPY_READ_BYTES] + amounts[METRIC_COPY_WRITTEN_BYTES]);

    g_string_append(text, text->len ? "; " : "");
    g_string_append(text, share->counter == NO_COUNTER ? "" : "each ");
    instruction_append_op(text, share->op);
    g_string_append(text, amounts[METRIC_INSTRUCTIONS] ? ":" : " (no instruction):");
    for (int i = METRIC_INSTRUCTIONS + 1; i < METRIC_COUNT; i++) {
        if (amounts[i] && !is_derived(i))
            g_string_append_printf(text, amounts[i] == 1 ? " %s" : " %s=%u", metric_name(i), amounts[i]);
    }
}

static void expect_mix(struct fake_block block, uint8_t flags, bool exact, const char *expected)
{
    struct fake_function function = {.name = "f", .flags = flags, .blocks = &block, .block_count = 1};
    g_autoptr(Image) image = fake_image(&function, 1);
    g_autoptr(GBytes) code = image_read_code(image, NULL);
    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(struct share));
    g_autoptr(GString) text = g_string_new(NULL);
    const struct notes *notes = image_notes(image, NULL);

    assert_int_equal(mix_of_block(notes, code, notes->blocks, shares), exact);
    for (guint i = 0; i < shares->len; i++)
        describe_share(text, &g_array_index(shares, struct share, i));
    assert_string_equal(text->str, expected);
}

#define EXPECT(bytes, expected) expect_mix((struct fake_block){CODE(bytes)}, 0, true, expected)
#define EXPECT_INEXACT(bytes, expected) expect_mix((struct fake_block){CODE(bytes)}, 0, false, expected)
#define EXPECT_SITE(bytes, kind, expected)                                                                   \
    expect_mix((struct fake_block){CODE(bytes), .site_count = 1, .sites = {{kind, 0}}}, 0, true, expected)

TEST(traffic_follows_the_conventions)
{
    EXPECT("\x48\x8b\x07", "mov: read_bytes=8 other_loads");
    EXPECT("\x01\x07", "add: read_bytes=4 written_bytes=4 other_loads other_stores integer_ops");
    EXPECT("\xf0\x0f\xc1\x07",
           "lock xadd: read_bytes=4 written_bytes=4 other_loads other_stores integer_ops");
    EXPECT("\xc5\xfc\x11\x07", "vmovups: written_bytes=32 other_stores");
    EXPECT("\x48\x8d\x04\x37", "lea: integer_ops");
    EXPECT("\x0f\x18\x0f", "prefetcht0:");
    EXPECT("\x0f\x1f\x40\x00", "nop (no instruction): nop");
    EXPECT("\xf3\x0f\x1e\xfa", "endbr64:");
}

TEST(memory_is_classed_by_its_address)
{
    EXPECT("\x53", "push: written_bytes=8 stack_stores");
    EXPECT("\xff\x37", "push: read_bytes=8 written_bytes=8 stack_stores other_loads");
    EXPECT("\xc9", "leave: read_bytes=8 stack_loads");
    EXPECT("\x8b\x44\x24\x08", "mov: read_bytes=4 stack_loads");
    EXPECT("\x8b\x05\x10\0\0\0", "mov: read_bytes=4 global_loads");
    EXPECT("\x8b\x04\x85\0\x10\x40\0", "mov: read_bytes=4 global_loads");
    EXPECT("\x64\x48\x8b\x04\x25\0\0\0\0", "mov: read_bytes=8 global_loads");
    EXPECT("\x8b\x45\xfc", "mov: read_bytes=4 other_loads");
    expect_mix((struct fake_block){CODE("\x8b\x45\xfc")}, NOTE_FUNCTION_FRAME_POINTER, true,
               "mov: read_bytes=4 stack_loads");
    EXPECT_SITE("\x8b\x03", NOTE_SITE_UNROLLED, "mov: read_bytes=4 other_loads");
    EXPECT_SITE("\x8b\x03", NOTE_SITE_STACK, "mov: read_bytes=4 stack_loads");
    EXPECT_SITE("\xff\x37", NOTE_SITE_GLOBAL, "push: read_bytes=8 written_bytes=8 stack_stores global_loads");
}

TEST(operations_are_classed)
{
    EXPECT("\x48\x0f\xaf\xc7", "imul: integer_ops");
    EXPECT("\x0f\x44\xc1", "cmovz: integer_ops");
    EXPECT("\x0f\xb6\xc1", "movzx:");
    EXPECT("\xf2\x0f\x59\xc1", "mulsd: float_ops");
    EXPECT("\xc4\xe2\xf1\xb9\xc2", "vfmadd231sd: float_ops");
    EXPECT("\xde\xc1", "faddp: float_ops");
    EXPECT("\xdb\x2f", "fld: read_bytes=10 other_loads");
    EXPECT("\x66\x0f\x59\xc1", "mulpd: vector_ops");
    EXPECT("\x66\x0f\x38\x39\xc1", "pminsd: vector_ops");
    EXPECT("\xf2\x0f\x2a\xc7", "cvtsi2sd: conversion_ops");
    EXPECT("\xf2\x0f\x2c\x07", "cvttsd2si: read_bytes=8 other_loads conversion_ops");
    EXPECT("\x48\x99", "cqo: conversion_ops");
}

TEST(transfers_are_told_apart)
{
    EXPECT("\x74\x10", "jz: cond");
    EXPECT("\xeb\x10", "jmp: jump");
    EXPECT("\xff\xe0", "jmp: indirect_jump");
    EXPECT("\xff\x10", "call: read_bytes=8 written_bytes=8 stack_stores other_loads indirect_call");
    EXPECT("\xe8\0\1\0\0\xc3",
           "call: written_bytes=8 stack_stores call; ret: read_bytes=8 stack_loads return");
    /* What linkers make of a call and a jump through the GOT. */
    EXPECT("\x67\xe8\0\1\0\0", "call: written_bytes=8 stack_stores call");
    EXPECT("\xe9\0\1\0\0\x90", "jmp: jump");
}

TEST(length_sites_count_each_unit)
{
    EXPECT_SITE("\xf3\x48\xa5", NOTE_SITE_REP,
                "each rep movsq: read_bytes=8 written_bytes=8 other_loads other_stores rep; rep movsq: rep");
    EXPECT_SITE("\xe9\0\1\0\0", NOTE_SITE_COPY,
                "each jmp (no instruction): copy_read_bytes copy_written_bytes; jmp: jump");
    EXPECT_SITE("\xe9\0\1\0\0", NOTE_SITE_FILL, "each jmp (no instruction): copy_written_bytes; jmp: jump");
}

TEST(inline_assembly_can_make_a_block_inexact)
{
    EXPECT_INEXACT("\x74\x02\xff\xc0", "jz: cond; inc: integer_ops");
    EXPECT_INEXACT("\xff\xc8\x75\xfc", "dec: integer_ops; jnz: cond");
    EXPECT_INEXACT("\xf3\xaa", "rep stosb: written_bytes other_stores rep");
    EXPECT_INEXACT("\xff\xc0\x06", "inc: integer_ops");
    EXPECT_INEXACT("\x48\x8b", "");
    expect_mix(
        (struct fake_block){CODE("\xff\xc8\x75\xfc"), .edge_count = 1, .edges = {{NOTE_EDGE_TAKEN, true, 0}}},
        0, true, "dec: integer_ops; jnz: cond");
}

static void expect_same_decoding(const uint8_t *bytes, size_t size, bool has_frame_pointer)
{
    struct instruction cached;
    struct instruction fresh;
    struct outline outline;
    bool is_valid = instruction_decode(bytes, size, has_frame_pointer, &cached);

    x86_cache_forget(bytes, size, has_frame_pointer);
    assert_int_equal(instruction_decode(bytes, size, has_frame_pointer, &fresh), is_valid);
    assert_int_equal(outline_decode(bytes, size, 0, &outline), is_valid);
    if (!is_valid)
        return;
    assert_true(outline.end == fresh.length && outline.target == (uint64_t)fresh.distance);
    assert_int_equal(outline.kind, fresh.kind == INSTRUCTION_REPEATING ? INSTRUCTION_ORDINARY : fresh.kind);
    assert_true(cached.length == fresh.length && cached.op == fresh.op && cached.kind == fresh.kind &&
                cached.computation == fresh.computation && cached.distance == fresh.distance &&
                cached.access_count == fresh.access_count);
    for (uint32_t i = 0; i < fresh.access_count; i++)
        assert_memory_equal(&cached.accesses[i], &fresh.accesses[i],
                            offsetof(struct access, is_explicit) + sizeof(bool));
}

/* Each random instruction comes again with more and more of its last bytes changed, and also cut short. */
TEST(cached_fresh_and_outline_decodings_agree)
{
    static const uint8_t likely[] = {0, 0, 0, 0x0f, 0x0f, 0x48, 0x66, 0x04, 0x25, 0xc4, 0xc5, 0x62, 0xf3};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint8_t bytes[15] = {0};

    for (int round = 0; round < 30000; round++) {
        for (int kept = 8; kept >= 0; kept--) {
            for (size_t i = (size_t)kept; i < sizeof bytes; i++) {
                uint32_t chance = g_rand_int(random);

                bytes[i] = chance & 1 ? likely[(chance >> 8) % sizeof likely] : (uint8_t)(chance >> 8);
            }
            expect_same_decoding(bytes, sizeof bytes, round % 2);
            expect_same_decoding(bytes, 1 + (size_t)round % 7, round % 3);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cached_fresh_and_outline_decodings_agree),
        cmocka_unit_test(traffic_follows_the_conventions),
        cmocka_unit_test(memory_is_classed_by_its_address),
        cmocka_unit_test(operations_are_classed),
        cmocka_unit_test(transfers_are_told_apart),
        cmocka_unit_test(length_sites_count_each_unit),
        cmocka_unit_test(inline_assembly_can_make_a_block_inexact),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
