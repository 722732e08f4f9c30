/* A recording, through to reports in several groupings and every format. */
#include "analysis/report.h"
#include "harness.h"

static void report(const struct recording *recording, const char *by, unsigned format)
{
    g_autoptr(GError) error = NULL;
    struct grouping grouping;
    struct table *rows = NULL;

    grouping_parse(by, &grouping, NULL);

    g_autoptr(Join) join = join_new(recording, &grouping, &error);
    g_assert(!join != !error);
    if (!join)
        return;

    g_autoptr(Document) document = report_document(join, &rows);
    table_sort(rows, table_find_column(rows, "bytes", NULL));
    harness_print(document, format);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const groupings[] = {"region", "function",    "region,thread,process",
                                            "block",  "region,line", "op"};
    g_autoptr(GError) error = NULL;

    harness_file(data, size);

    g_autoptr(Recording) recording = recording_read(harness_path(), &error);
    g_assert(!recording != !error);
    for (unsigned i = 0; recording && i < G_N_ELEMENTS(groupings); i++)
        report(recording, groupings[i], i + (unsigned)recording->counter_bytes);
    return 0;
}
