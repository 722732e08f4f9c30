/* Reads this program's own DWARF. It is linked so that a long function is discarded. */
#include "elf/dwarf.h"
#include "elf/lines.h"
#include "fixture.h"

#include <fcntl.h>
#include <unistd.h>

/* The start of the file in memory, which in a position-independent executable is address 0. */
extern const char __ehdr_start[];

/* Its line table has a row every few bytes, from address 0 to well past the real code. */
void discarded(void)
{
    __asm__ volatile(".rept 400000\n.loc 0 9999\nxchg %ax, %ax\nnop\n.endr");
}

enum {
    KEPT_LINE = __LINE__ + 1
};
static int kept(int a, int b)
{
    return a * b + (a ^ b);
}

TEST(discarded_functions_leave_no_lines)
{
    uint64_t start = (uintptr_t)kept - (uintptr_t)__ehdr_start;
    struct function function = {.code = {start, start + 8}};
    struct notes notes = {.functions = &function, .function_count = 1};
    int self = open("/proc/self/exe", O_RDONLY);
    g_autoptr(GBytes) bytes = lines_read(self, -1, &notes);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
    g_autoptr(Lines) lines = lines_parse(bytes, strings, NULL);

    for (uint64_t address = start; address < function.code.end; address++) {
        struct source_line source = lines_find(lines, address);

        assert_true(source.file && g_str_has_suffix(source.file, "test_lines.c"));
        assert_in_range(source.line, KEPT_LINE, KEPT_LINE + 3);
    }
    assert_null(lines_find(lines, start - 1).file);
    assert_null(lines_find(lines, function.code.end).file);
    close(self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(discarded_functions_leave_no_lines)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
