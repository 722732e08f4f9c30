/* Reading modules and their notes, from files made by hand: sound, foreign, truncated and damaged. */
#include "analysis/counts/flow.h"
#include "analysis/mix/mix.h"
#include "base/cursor.h"
#include "elf/lines.h"
#include "fixture.h"
#include "layout/region.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define MODULE_NOTE_OFFSET (sizeof(Elf64_Ehdr) + FAKE_SEGMENT_COUNT * sizeof(Elf64_Phdr))
/* After the note's header of 12 bytes and its owner's name of 8. */
#define MODULE_VERSION_OFFSET (MODULE_NOTE_OFFSET + 20)

static const struct fake_block loop[] = {
    {CODE("\x55"), .edge_count = 2, .edges = {{NOTE_EDGE_CALLED, true, 0}, {NOTE_EDGE_FALL, false, 1}}},
    {CODE("\xf3\x48\xa5\x75\xfb"), .counted = true, .edge_count = 2,
     .edges = {{NOTE_EDGE_TAKEN, false, 1}, {NOTE_EDGE_FALL, false, 2}}, .site_count = 1,
     .sites = {{NOTE_SITE_REP, 0}}},
    {CODE("\x5d\xc3"), .edge_count = 1, .edges = {{NOTE_EDGE_EXIT, false, 0}}},
};
static const struct fake_block leaf[] = {
    {CODE("\xc3"), .counted = true, .edge_count = 2,
     .edges = {{NOTE_EDGE_CALLED, false, 0}, {NOTE_EDGE_EXIT, false, 0}}},
};
static const struct fake_function functions[] = {
    {.name = "leaf", BLOCKS(leaf)},
    {.name = "loop", .region = "copy", BLOCKS(loop)},
    {.name = "naked", .refusal = NOTE_REFUSED_NAKED},
};

TEST(blocks_are_numbered_by_address)
{
    g_autoptr(Image) image = fake_image(functions, G_N_ELEMENTS(functions));
    const struct notes *notes = image_notes(image, NULL);
    const struct block *body = &notes->blocks[2];

    assert_int_equal(notes->function_count, 3);
    assert_int_equal(notes->block_count, 4);
    assert_string_equal(notes->functions[body->function].name, "loop");
    assert_int_equal(notes->functions[1].first_counter, 1);
    assert_int_equal(notes->functions[2].refusal, NOTE_REFUSED_NAKED);
    assert_int_equal(body->code.start, FAKE_CODE_ADDRESS + 2);
    assert_int_equal(body->code.end, FAKE_CODE_ADDRESS + 7);
    assert_int_equal(body->twin.start, FAKE_TWIN_ADDRESS + 2 * FAKE_TWIN_STRIDE);
    assert_int_equal(body->twin.end, FAKE_TWIN_ADDRESS + 3 * FAKE_TWIN_STRIDE);
    assert_int_equal(body->counter, 1);
    assert_int_equal(notes->sites[body->first_site].counter, 2);
    assert_int_equal(notes->edges[body->first_edge].target, 1);
    assert_int_equal(notes->markers[0].hash, region_hash("copy", 4));
    assert_ptr_equal(notes_find_function(notes, body->code.start), &notes->functions[1]);
    assert_null(notes_find_function(notes, FAKE_CODE_ADDRESS - 1));
}

TEST(an_image_gives_code_and_addresses)
{
    g_autoptr(Image) image = fake_image(functions, G_N_ELEMENTS(functions));
    g_autoptr(Image) other = fake_image(functions, 1);
    g_autoptr(GBytes) code = image_read_code(image, NULL);
    uint64_t offset = 0;
    uint8_t byte = 0;

    assert_int_equal(g_bytes_get_size(code), 9);
    assert_memory_equal(g_bytes_get_data(code, NULL), "\xc3\x55\xf3\x48\xa5\x75\xfb\x5d\xc3", 9);
    assert_int_equal(image_module(image)->counters.end, FAKE_COUNTERS_ADDRESS + 4 * sizeof(uint64_t));
    assert_int_equal(image_executable_range(image).end, FAKE_CODE_ADDRESS + 9);
    assert_true(image_file_offset(image, FAKE_CODE_ADDRESS + 8, &offset));
    assert_int_equal(pread(image_fd(image), &byte, 1, (off_t)offset), 1);
    assert_int_equal(byte, 0xc3);
    assert_false(image_file_offset(image, FAKE_CODE_ADDRESS + 9, &offset));
    assert_string_not_equal(image_identity(image, NULL), image_identity(other, NULL));
}

static void expect_error_with_byte(size_t offset, uint8_t byte, enum dbmbpf_error code, const char *words)
{
    g_autoptr(GByteArray) bytes = fake_elf(functions, G_N_ELEMENTS(functions));
    GError *error = NULL;

    bytes->data[offset] = byte;
    assert_null(open_bytes(bytes, &error));
    expect_error(&error, code, words);
}

TEST(other_files_get_their_own_errors)
{
    int self = open("/proc/self/exe", O_RDONLY);
    GError *error = NULL;

    expect_error_with_byte(0, '#', DBMBPF_ERROR_FOREIGN, "fake: it is not an ELF file");
    expect_error_with_byte(offsetof(Elf64_Ehdr, e_type), ET_REL, DBMBPF_ERROR_FOREIGN, "not linked");
    expect_error_with_byte(offsetof(Elf64_Ehdr, e_machine), EM_AARCH64, DBMBPF_ERROR_FOREIGN, "x86-64");
    expect_error_with_byte(offsetof(Elf64_Ehdr, e_phnum) + 1, 0xff, DBMBPF_ERROR_LIMIT, "segments");
    expect_error_with_byte(MODULE_VERSION_OFFSET, LAYOUT_VERSION + 1, DBMBPF_ERROR_VERSION, "newer");
    assert_false(image_has_notes(self));
    assert_null(image_open(self, "self", &error));
    expect_error(&error, DBMBPF_ERROR_NO_NOTES, "dbmbpf-cc");
    close(self);
}

/* Reads a file as far as a report would. Returns whether it was accepted. */
static bool read_as_report(const GByteArray *bytes)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Image) image = open_bytes(bytes, &error);
    g_autoptr(GBytes) code = image ? image_read_code(image, &error) : NULL;
    g_autoptr(GArray) shares = g_array_new(FALSE, FALSE, sizeof(struct share));

    assert_true(!code == (error != NULL));
    if (!code)
        return false;

    const struct notes *notes = image_notes(image, NULL);
    for (uint32_t i = 0; i < notes->block_count; i++) {
        const struct block *block = &notes->blocks[i];
        const struct function *function = &notes->functions[block->function];

        assert_in_range(block->code.start, function->code.start, block->code.end);
        assert_in_range(block->code.end, block->code.start, function->code.end);
        assert_true(block->counter == NO_COUNTER || block->counter < function->counter_count);
        mix_of_block(notes, code, block, shares);
        flow_free(flow_new(notes, function, NULL));
    }
    return true;
}

TEST(every_truncation_is_refused)
{
    g_autoptr(GByteArray) bytes = fake_elf(functions, G_N_ELEMENTS(functions));

    assert_true(read_as_report(bytes));
    while (bytes->len) {
        g_byte_array_set_size(bytes, bytes->len - 1);
        assert_false(read_as_report(bytes));
    }
}

TEST(damage_is_refused_or_harmless)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int accepted = 0;

    for (int round = 0; round < 10000; round++) {
        g_autoptr(GByteArray) bytes = fake_elf(functions, G_N_ELEMENTS(functions));

        for (int hits = g_rand_int_range(random, 1, 4); hits; hits--)
            bytes->data[g_rand_int_range(random, 0, (int)bytes->len)] = (uint8_t)g_rand_int(random);
        accepted += read_as_report(bytes);
    }
    assert_in_range(accepted, 1000, 9000);
}

TEST(lines_are_found_by_address)
{
    static const char table[] = "\2a.c\0b.h\0\2\x10\4\0\7\2\1\1\x09";
    g_autoptr(GBytes) bytes = g_bytes_new_static(table, sizeof table - 1);
    g_autoptr(GBytes) cut = g_bytes_new_static(table, sizeof table - 2);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
    g_autoptr(Lines) lines = lines_parse(bytes, strings, NULL);
    GError *error = NULL;

    assert_null(lines_find(lines, 0x0f).file);
    assert_string_equal(lines_find(lines, 0x13).file, "a.c");
    assert_int_equal(lines_find(lines, 0x10).line, 7);
    assert_null(lines_find(lines, 0x14).file);
    assert_string_equal(lines_find(lines, 0x16).file, "b.h");
    assert_null(lines_parse(cut, strings, &error));
    expect_error(&error, DBMBPF_ERROR_DAMAGED, "line table");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_are_numbered_by_address),
        cmocka_unit_test(an_image_gives_code_and_addresses),
        cmocka_unit_test(other_files_get_their_own_errors),
        cmocka_unit_test(every_truncation_is_refused),
        cmocka_unit_test(damage_is_refused_or_harmless),
        cmocka_unit_test(lines_are_found_by_address),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
