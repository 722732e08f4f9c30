#include "output/exports/zray.h"

#include "analysis/report/report.h"
#include "base/number.h"
#include "output/tables/csv_format.h"

#define NOT_MEASURED "NA"
/* One byte of stored counters makes about one row, and a row takes a kilobyte of memory. */
#define MAX_COUNTER_BYTES (8U << 20)
#define MEBIBYTE 0x1p20

/* ZRay knows threads, regions and blocks by small numbers. */
struct zray_numbering {
    const struct recording *recording;
    GHashTable *threads;    /* from each thread to its number */
    GHashTable *regions;    /* from each region's hash to its number */
    GHashTable *functions;  /* from each region's hash to the name of a function that has its marker */
    uint64_t *first_blocks; /* for each module, the number of its first block */
};

static uint64_t number_in(GHashTable *numbers, const void *key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(numbers, key));
}

static const struct zray_numbering *numbering_of(const struct query *query)
{
    return query->context;
}

static bool has_counts(const struct query *query)
{
    return basis_has_counts(row_basis(numbering_of(query)->recording, query->row));
}

static struct cell integer_if(bool known, uint64_t value)
{
    return known ? cell_integer(value) : cell_text(NOT_MEASURED);
}

static struct cell get_index(const struct query *query)
{
    const struct place *place = ((const struct row *)query->row)->place;

    if (!place->block)
        return cell_text(NOT_MEASURED);
    return cell_integer(numbering_of(query)->first_blocks[place->module->index] +
                        (uint64_t)(place->block - place->module->notes->blocks));
}

static struct cell get_function(const struct query *query)
{
    const struct row *row = query->row;
    const char *name = row->place->block
                           ? row->place->function->name
                           : g_hash_table_lookup(numbering_of(query)->functions, &row->owner->region);

    return cell_text(name ? name : NOT_MEASURED);
}

static bool has_time(const struct row *row)
{
    return !row->place->block && row->owner->time_ns;
}

static struct cell get_bandwidth(const struct query *query)
{
    const struct row *row = query->row;

    if (!has_time(row) || !has_counts(query))
        return cell_text(NOT_MEASURED);
    return cell_ratio((double)row_bytes_with_copies(row, query->argument) / MEBIBYTE,
                      (double)row->owner->time_ns / 1e9);
}

static struct cell get_nothing(const struct query *query G_GNUC_UNUSED)
{
    return cell_text(NOT_MEASURED);
}

CELL_GETTER(get_application, row, cell_text(row->owner->process->name))
CELL_GETTER(get_thread, row, cell_integer(number_in(numbering_of(query)->threads, row->owner->thread)))
CELL_GETTER(get_kind, row, cell_text(row->place->block ? "Basic Block" : "Region"))
CELL_GETTER(get_region, row, cell_integer(number_in(numbering_of(query)->regions, &row->owner->region)))
CELL_GETTER(get_group, row, cell_text(row->owner->region_name))
CELL_GETTER(get_time, row, integer_if(has_time(row), row->owner->time_ns))
CELL_GETTER(get_total, row, integer_if(has_counts(query), row->total[query->argument]))
CELL_GETTER(get_bytes, row, integer_if(has_counts(query), row_bytes_with_copies(row, query->argument)))
CELL_GETTER(get_executions, row, integer_if(row->place->block, row->total[QUANTITY_EXECUTIONS]))

static const struct column columns[] = {
    {"App name", NULL, UNIT_TEXT, get_application, 0},
    {"Thread Iter", NULL, UNIT_ID, get_thread, 0},
    {"Entry type", NULL, UNIT_TEXT, get_kind, 0},
    {"Region", NULL, UNIT_ID, get_region, 0},
    {"Group ID", NULL, UNIT_TEXT, get_group, 0},
    {"Counter Index", NULL, UNIT_ID, get_index, 0},
    {"Function", NULL, UNIT_TEXT, get_function, 0},
    {"Time Elapsed (ns)", NULL, UNIT_NANOSECONDS, get_time, 0},
    {"Total Insns", NULL, UNIT_COUNT, get_total, METRIC_INSTRUCTIONS},
    {"Counter Insns", NULL, UNIT_COUNT, get_nothing, 0},
    {"ZRay Counters Incremented", NULL, UNIT_COUNT, get_executions, 0},
    {"Estimated Load BW (MB/s)", NULL, UNIT_COUNT, get_bandwidth, METRIC_READ_BYTES},
    {"Estimated Store BW (MB/s)", NULL, UNIT_COUNT, get_bandwidth, METRIC_WRITTEN_BYTES},
    {"Read Bytes", NULL, UNIT_BYTES, get_bytes, METRIC_READ_BYTES},
    {"Written Bytes", NULL, UNIT_BYTES, get_bytes, METRIC_WRITTEN_BYTES},
    {"Loads", NULL, UNIT_COUNT, get_total, METRIC_LOADS},
    {"Stores", NULL, UNIT_COUNT, get_total, METRIC_STORES},
    {"Int Insns", NULL, UNIT_COUNT, get_total, METRIC_INTEGER_OPS},
    {"FP Insns", NULL, UNIT_COUNT, get_total, METRIC_FLOAT_OPS},
    {"Cast Inst", NULL, UNIT_COUNT, get_total, METRIC_CONVERSION_OPS},
    {"Global Read", NULL, UNIT_COUNT, get_total, METRIC_GLOBAL_LOADS},
    {"Global Write", NULL, UNIT_COUNT, get_total, METRIC_GLOBAL_STORES},
    {"Stack Read", NULL, UNIT_COUNT, get_total, METRIC_STACK_LOADS},
    {"Stack Write", NULL, UNIT_COUNT, get_total, METRIC_STACK_STORES},
    {"Heap Read", NULL, UNIT_COUNT, get_total, METRIC_OTHER_LOADS},
    {"Heap Write", NULL, UNIT_COUNT, get_total, METRIC_OTHER_STORES},
    {"Intrinsic Load", NULL, UNIT_BYTES, get_total, METRIC_COPY_READ_BYTES},
    {"Instrinsic Store", NULL, UNIT_BYTES, get_total, METRIC_COPY_WRITTEN_BYTES}, /* as ZRay spells it */
};

static void number_key(GHashTable *numbers, const void *key)
{
    if (!g_hash_table_contains(numbers, key))
        g_hash_table_insert(numbers, (void *)key, GUINT_TO_POINTER(g_hash_table_size(numbers)));
}

static void number_all(struct zray_numbering *numbering, const GPtrArray *region_rows)
{
    const GPtrArray *modules = numbering->recording->modules;

    for (guint i = 0; i < region_rows->len; i++) {
        const struct owner *owner = ((const struct row *)region_rows->pdata[i])->owner;

        number_key(numbering->threads, owner->thread);
        number_key(numbering->regions, &owner->region);
    }
    for (guint i = 0; i < modules->len; i++) {
        const struct notes *notes = ((const struct module *)modules->pdata[i])->notes;

        numbering->first_blocks[i + 1] = numbering->first_blocks[i] + (notes ? notes->block_count : 0);
        for (uint32_t j = 0; notes && j < notes->marker_count; j++)
            g_hash_table_insert(numbering->functions, (void *)&notes->markers[j].hash,
                                (void *)notes->functions[notes->markers[j].function].name);
    }
}

/* The sort is stable, so each thread's blocks stay before its regions. */
static int compare_threads(const void *left, const void *right)
{
    uint32_t a = (*(struct row *const *)left)->owner->thread->record.id;
    uint32_t b = (*(struct row *const *)right)->owner->thread->record.id;

    return COMPARE(a, b);
}

static void append_table(GString *text, const struct join *regions, const struct join *blocks)
{
    g_autoptr(GHashTable) thread_numbers = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) region_numbers = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GHashTable) functions = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autofree uint64_t *first_blocks = g_new0(uint64_t, regions->recording->modules->len + 1);
    struct zray_numbering numbering = {regions->recording, thread_numbers, region_numbers, functions,
                                       first_blocks};
    g_autoptr(Document) document = document_new();
    struct table *table = document_add_table(document, REPORT_ROWS, &numbering);
    g_autoptr(GPtrArray) region_rows = g_ptr_array_new();

    g_ptr_array_extend(region_rows, regions->rows.items, NULL, NULL);
    g_ptr_array_sort(region_rows, compare_threads);
    number_all(&numbering, region_rows);
    TABLE_ADD_COLUMNS(table, columns);
    for (guint i = 0; i < blocks->rows.items->len; i++) {
        struct row *row = blocks->rows.items->pdata[i];

        if (row->total[QUANTITY_HAS_COUNTS])
            g_ptr_array_add(table->rows, row);
    }
    g_ptr_array_extend(table->rows, region_rows, NULL, NULL);
    g_ptr_array_sort(table->rows, compare_threads);
    for (size_t line = 0; line <= table->rows->len; line++)
        csv_append_line(text, table, line, "\n");
}

bool export_zray(struct export_job *job, GError **error)
{
    if (job->recording->counter_bytes > MAX_COUNTER_BYTES)
        return fail(
            error, DBMBPF_ERROR_LIMIT,
            "%s has more than %u MiB of counters, too many for a row for each block of each thread; use "
            "--format csv with --by region,thread or --by region,block",
            job->recording->path, MAX_COUNTER_BYTES >> 20);

    g_autoptr(Join) regions = join_new_by(job->recording, "region,thread", error);
    g_autoptr(Join) blocks = regions ? join_new_by(job->recording, "region,thread,block", error) : NULL;

    if (!blocks)
        return false;
    export_add_notices(job, regions);
    append_table(job->bytes, regions, blocks);
    return true;
}
