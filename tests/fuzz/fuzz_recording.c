/*
 * Fuzzes the reader of recordings, and then reports in several groupings, vectors, transfers and every
 * export.
 */
#include "analysis/bbv/vectors_report.h"
#include "analysis/cti/cti.h"
#include "harness.h"
#include "output/exports/export.h"
#include "output/simpoint/bb.h"
#include "output/tables/document_formats.h"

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

static void read_vectors(const struct recording *recording, struct vector_selection selection)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Vectors) vectors = vectors_open(recording, &selection, &error);
    g_autoptr(GString) line = g_string_new(NULL);

    g_assert(!vectors != !error);
    if (!vectors)
        return;
    for (const struct interval *interval; (interval = vectors_next(vectors, &error));) {
        g_assert(interval->entry_count && interval->entries[0].id);
        g_assert(selection.global ||
                 g_ptr_array_find((GPtrArray *)vectors_threads(vectors), interval->thread, NULL));
        bb_format(line, interval);
    }

    g_autoptr(Document) map = vectors_map(vectors);
    harness_print(map, FORMAT_CSV);
}

static void show_transfers(const struct recording *recording, const char *by, unsigned format)
{
    g_autoptr(GError) error = NULL;
    struct grouping grouping;
    struct table *rows = NULL;

    grouping_parse_transfers(by, &grouping, NULL);

    g_autoptr(Cti) cti = cti_new(recording, &grouping, &error);
    g_assert(!cti != !error);
    if (!cti)
        return;

    g_autoptr(Document) document = cti_document(cti, CTI_DEFAULT_HOTTEST, &rows);
    table_sort(rows, table_find_column(rows, cti_order(&grouping), NULL));
    harness_print(document, format);
}

static void make_export(const struct recording *recording, const char *name)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) bytes = g_string_new(NULL);
    g_autoptr(Document) remarks = document_new();
    bool made = export_find(name)->make(
        &(struct export_job){.recording = recording, .bytes = bytes, .remarks = remarks}, &error);

    g_assert(made == !error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const groupings[] = {"region", "function",    "region,thread,process",
                                            "block",  "region,line", "op"};
    static const char *const exports[] = {"callgrind", "html", "perfetto", "pprof", "zray"};
    g_autoptr(GError) error = NULL;

    harness_file(data, size);

    g_autoptr(Recording) recording = recording_read(harness_path(), &error);
    g_assert(!recording != !error);
    for (unsigned i = 0; recording && i < G_N_ELEMENTS(groupings); i++)
        report(recording, groupings[i], i + (unsigned)recording->counter_bytes);
    if (recording) {
        read_vectors(recording, (struct vector_selection){.global = true});
        read_vectors(recording, (struct vector_selection){.region = "outer"});
    }
    for (unsigned i = 0; recording && i < 2; i++)
        show_transfers(recording, i ? "function" : "region,site", i + (unsigned)recording->counter_bytes);
    for (unsigned i = 0; recording && i < G_N_ELEMENTS(exports); i++)
        make_export(recording, exports[i]);
    return 0;
}
