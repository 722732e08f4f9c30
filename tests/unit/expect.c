#include "expect.h"

#include "analysis/report/report.h"

#include <inttypes.h>
#include <string.h>

static void append_cell(GString *text, struct cell cell)
{
    if (cell.type == CELL_TEXT)
        g_string_append(text, cell.text);
    else if (cell.type == CELL_INTEGER)
        g_string_append_printf(text, "%" PRIu64, cell.integer);
    else if (cell.type == CELL_REAL)
        g_string_append_printf(text, "%g", cell.real);
    else
        g_string_append(text, cell.type == CELL_EMPTY ? "-" : cell.flag ? "yes" : "no");
}

char *document_text(const struct document *document, const struct table *rows, const char *columns)
{
    g_auto(GStrv) names = g_strsplit(columns ? columns : "", " ", -1);
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < rows->rows->len; i++) {
        for (char **name = names; *name; name++) {
            append_cell(text, table_cell(rows, i, table_find_column(rows, *name, NULL)));
            g_string_append(text, name[1] ? " " : "|");
        }
    }
    for (guint i = 0; !columns && i < document->notices->len; i++)
        g_string_append_printf(text, "%s\n", g_array_index(document->notices, struct notice, i).text);
    return g_string_free(text, FALSE);
}

char *report_text(const char *by, const char *columns)
{
    g_autoptr(Recording) recording = recording_read(SAMPLE_PATH, NULL);
    struct grouping grouping;
    struct table *rows = NULL;

    assert_non_null(recording);
    assert_true(grouping_parse(by, &grouping, NULL));

    g_autoptr(Join) join = join_new(recording, &grouping, NULL);
    g_autoptr(Document) document = report_document(join, &rows);
    table_sort(rows, table_find_column(rows, "bytes", NULL));
    return document_text(document, rows, columns);
}

void expect_rows(const char *by, const char *columns, const char *expected)
{
    g_autofree char *text = report_text(by, columns);

    assert_string_equal(text, expected);
}

void expect_notice(const char *by, const char *words)
{
    g_autofree char *text = report_text(by, NULL);

    if (!strstr(text, words))
        fail_msg("'%s' is not in:\n%s", words, text);
}
