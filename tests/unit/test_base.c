/* The cursor, numbers on the command line, and text for people. */
#include "base/cursor.h"
#include "base/number.h"
#include "base/text.h"
#include "fixture.h"

#include "analysis/names/demangle.h"

TEST(numbers_survive_encoding)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();

    for (int bit = 0; bit < 64; bit++) {
        bytes_append_uleb(bytes, 1ULL << bit);
        bytes_append_uleb(bytes, UINT64_MAX >> bit);
    }

    struct cursor cursor = cursor_over(bytes->data, bytes->len);
    for (int bit = 0; bit < 64; bit++) {
        assert_int_equal(cursor_uleb(&cursor), 1ULL << bit);
        assert_int_equal(cursor_uleb(&cursor), UINT64_MAX >> bit);
    }
    assert_null(cursor.fault);
    assert_int_equal(cursor_left(&cursor), 0);
    assert_int_equal(zigzag_decode(5), -3);
    assert_int_equal(zigzag_decode(6), 3);
}

TEST(the_first_fault_sticks)
{
    struct cursor cursor = cursor_over("ab\0cd", 5);
    GError *error = NULL;

    assert_string_equal(cursor_string(&cursor), "ab");
    assert_string_equal(cursor_string(&cursor), "");
    assert_int_equal(cursor_uleb(&cursor), 0);
    assert_null(cursor_take(&cursor, 1));
    assert_false(cursor_check(&cursor, "the input", &error));
    expect_error(&error, DBMBPF_ERROR_DAMAGED, "the input is damaged at byte 3: it ends too soon");
}

TEST(a_cursor_refuses_what_cannot_be)
{
    struct cursor unfinished = cursor_over("\x80\x80", 2);
    struct cursor too_wide = cursor_over("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02", 10);
    struct cursor too_many = cursor_over("\x05xy", 3);
    struct cursor wrapping = cursor_over("xy", 2);

    assert_int_equal(cursor_uleb(&unfinished), 0);
    assert_int_equal(cursor_uleb(&too_wide), 0);
    assert_int_equal(cursor_count(&too_many), 0);
    cursor_take(&wrapping, 1);
    assert_null(cursor_take(&wrapping, UINT64_MAX));
    assert_true(unfinished.fault && too_wide.fault && too_many.fault && wrapping.fault);
}

TEST(command_line_numbers_are_strict)
{
    static const char *const bad[] = {
        "", " 1", "1 ", "+1", "-1", "1x", "0x1", "1e3", "nan", ".", "1..", "0", "99999999999999999999"};
    GError *error = NULL;
    uint64_t value = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        assert_false(number_parse_unsigned("-p", bad[i], 1, 100, &value, &error));
        expect_error(&error, DBMBPF_ERROR_USAGE, "-p takes");
        assert_false(number_parse_seconds("-d", bad[i], &value, &error));
        expect_error(&error, DBMBPF_ERROR_USAGE, "-d takes");
    }
    assert_true(number_parse_unsigned("-p", "100", 1, 100, &value, NULL));
    assert_int_equal(value, 100);
    assert_true(number_parse_seconds("-d", "0.25", &value, NULL));
    assert_int_equal(value, 250000000);
}

static void expect_text(char *text, const char *expected)
{
    assert_string_equal(text, expected);
    g_free(text);
}

TEST(amounts_have_three_digits)
{
    expect_text(text_count(999), "999");
    expect_text(text_count(1000), "1.00 k");
    expect_text(text_count(999600), "1.00 M");
    expect_text(text_bytes(0), "0 B");
    expect_text(text_bytes(12.34), "12.3 B");
    expect_text(text_bytes(9996), "10.0 kB");
    expect_text(text_bytes(800000), "800 kB");
    expect_text(text_duration(1500), "1.50 us");
    expect_text(text_duration(7.2e12), "7200 s");
}

TEST(names_cannot_drive_a_terminal)
{
    expect_text(text_printable("größe 解析"), "größe 解析");
    expect_text(text_printable("a\033[2J\n\x7f"), "a\\x1b[2J\\x0a\\x7f");
    expect_text(text_printable("\xc2\x9b \xff \xe2\x82"), "\\xc2\\x9b \\xff \\xe2\\x82");
    /* NOLINTNEXTLINE(misc-misleading-bidirectional): that is the test */
    expect_text(text_printable("\xe2\x80\xae"), "\\xe2\\x80\\xae");
}

static char *demangled(const char *symbol)
{
    GString *text = g_string_new(NULL);

    demangle_append(text, symbol);
    return g_string_free(text, FALSE);
}

TEST(only_sound_cxx_names_are_demangled)
{
    g_autoptr(GString) bomb = g_string_new("_Z1f1AIiiE");

    expect_text(demangled("_ZN2ns4workEPKci"), "ns::work(char const*, int)");
    expect_text(demangled("f"), "f");
    expect_text(demangled("_Z"), "_Z");
    /* Each parameter is a template of the one before, twice. */
    for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++) {
        g_string_append_printf(bomb, "S_IS%c_S%c_E", *digit, *digit);
        if (*digit == '0')
            expect_text(demangled(bomb->str), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
    }
    expect_text(demangled(bomb->str), bomb->str);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_survive_encoding),
        cmocka_unit_test(the_first_fault_sticks),
        cmocka_unit_test(a_cursor_refuses_what_cannot_be),
        cmocka_unit_test(command_line_numbers_are_strict),
        cmocka_unit_test(amounts_have_three_digits),
        cmocka_unit_test(names_cannot_drive_a_terminal),
        cmocka_unit_test(only_sound_cxx_names_are_demangled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
