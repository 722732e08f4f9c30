/* Documents as aligned text, CSV and JSON, with names and numbers that are hard to print. */
#include "fixture.h"
#include "output/tables/document_formats.h"

#include <errno.h>
#include <json.h>
#include <stdlib.h>

struct item {
    const char *name;
    uint64_t bytes;
    double entries;
};

static struct item items[] = {
    {"plain", 1500, 2}, {"a,\"b\"\nc", UINT64_MAX, 0}, {"=1+1", 0, 1}, {"\033[2J\xff", 1500, 3},
    {"解析", 7, 7},
};

CELL_GETTER(get_name, item, cell_text(item->name))
CELL_GETTER(get_bytes, item, cell_integer(item->bytes))
CELL_GETTER(get_each, item, cell_ratio((double)item->bytes, item->entries))
CELL_GETTER(get_idle, item, cell_flag(item->bytes == 0))

static char *render(enum format format, const char *sort)
{
    static const struct column columns[] = {
        {"name", "name", UNIT_TEXT, get_name, 0},
        {"bytes", "bytes", UNIT_BYTES, get_bytes, 0},
        {"each", NULL, UNIT_BYTES, get_each, 0},
        {NULL, "idle", UNIT_FLAG, get_idle, 0},
    };
    g_autoptr(Document) document = document_new();
    struct table *table = document_add_table(document, "rows", NULL);
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);

    TABLE_ADD_COLUMNS(table, columns);
    for (size_t i = 0; i < G_N_ELEMENTS(items); i++)
        g_ptr_array_add(table->rows, &items[i]);
    table_sort(table, table_find_column(table, sort, NULL));
    document_add_notice(document, "loss", "Lost %s.", "\a");
    assert_int_equal(output_write(document, format, file), 0);
    fclose(file);
    return text;
}

TEST(csv_keeps_names_as_text)
{
    g_autofree char *text = render(FORMAT_CSV, "each");

    assert_string_equal(text, "name,bytes,each\r\n"
                              "plain,1500,750.0\r\n"
                              "\\x1b[2J\\xff,1500,500.0\r\n"
                              "解析,7,1.0\r\n"
                              "'=1+1,0,0.0\r\n"
                              "\"a,\"\"b\"\"\nc\",18446744073709551615,\r\n");
}

TEST(a_table_is_aligned_and_ties_keep_their_order)
{
    g_autofree char *text = render(FORMAT_TABLE, "bytes");

    assert_string_equal(text, "name           bytes  idle\n"
                              "a,\"b\"\\x0ac   18.4 EB    no\n"
                              "plain        1.50 kB    no\n"
                              "\\x1b[2J\\xff  1.50 kB    no\n"
                              "解析             7 B    no\n"
                              "=1+1             0 B   yes\n"
                              "\n"
                              "Lost \\x07.\n");
}

static json_object *at(json_object *root, const char *pointer)
{
    json_object *value = NULL;

    assert_int_equal(json_pointer_get(root, pointer, &value), 0);
    return value;
}

TEST(json_parses_back)
{
    g_autofree char *text = render(FORMAT_JSON, "name");
    json_object *root = json_tokener_parse(text);

    assert_true(g_utf8_validate(text, -1, NULL));
    assert_string_equal(json_object_get_string(at(root, "/rows/0/name")), "\033[2J\\xff");
    assert_string_equal(json_object_get_string(at(root, "/rows/1/name")), "=1+1");
    assert_string_equal(json_object_get_string(at(root, "/rows/2/name")), items[1].name);
    assert_int_equal(json_object_get_uint64(at(root, "/rows/2/bytes")), UINT64_MAX);
    assert_null(at(root, "/rows/2/each"));
    assert_true(json_object_get_double(at(root, "/rows/3/each")) == 750);
    assert_int_equal(json_object_object_length(at(root, "/rows/4")), 3);
    assert_string_equal(json_object_get_string(at(root, "/notices/0/kind")), "loss");
    json_object_put(root);
}

TEST(a_failed_write_is_returned)
{
    g_autoptr(Document) document = document_new();
    FILE *full = fopen("/dev/full", "we");

    table_add_fact(document_add_table(document, "facts", NULL), "answer", UNIT_COUNT, cell_integer(42));
    for (enum format format = FORMAT_TABLE; format <= FORMAT_JSON; format++)
        assert_int_equal(output_write(document, format, full), ENOSPC);
    fclose(full);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(csv_keeps_names_as_text),
        cmocka_unit_test(a_table_is_aligned_and_ties_keep_their_order),
        cmocka_unit_test(json_parses_back),
        cmocka_unit_test(a_failed_write_is_returned),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
