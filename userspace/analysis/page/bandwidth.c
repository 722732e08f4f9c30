#include "analysis/page/bandwidth.h"

#include "analysis/bbv/timeline.h"

#include <math.h>

#define SLICES 200
/*
 * So many regions and threads, those with the most bytes, are told apart. One more index holds all the
 * others.
 */
#define REGIONS 20
#define THREADS 7

struct slice_bytes {
    double bytes[SLICES];
    double self_bytes[SLICES];
};

struct bandwidth_chart {
    const struct report_page *page;
    double slice_ns;
    GHashTable *thread_numbers; /* from a thread to its index in `traffic`, plus 1 */
    uint64_t readings;          /* periods that have counts */
    double reading_ns;          /* the sum of their lengths */
    struct slice_bytes traffic[REGIONS + 1][THREADS + 1];
};

static int region_index(const struct bandwidth_chart *chart, const struct set *set)
{
    int number = page_region_number(chart->page, set->record.region);

    return number >= 0 && number < REGIONS ? number : REGIONS;
}

static void spread(const struct bandwidth_chart *chart, const struct thread_period *period, double bytes,
                   double *slices)
{
    double end = fmin((double)period->end_ns / chart->slice_ns, SLICES);
    double start = fmin((double)period->start_ns / chart->slice_ns, end);

    if (end <= start) {
        slices[MIN((int)start, SLICES - 1)] += bytes;
        return;
    }
    for (int i = (int)start; i < end; i++)
        slices[i] += bytes * (fmin(i + 1, end) - fmax(i, start)) / (end - start);
}

static void add_period(void *context, const struct thread_period *period)
{
    struct bandwidth_chart *chart = context;
    int number = GPOINTER_TO_INT(g_hash_table_lookup(chart->thread_numbers, period->thread));
    int thread = number ? number - 1 : THREADS;
    double bytes[REGIONS + 1] = {0}, self_bytes[REGIONS + 1] = {0};

    for (size_t i = 0; i < period->gains.set_count; i++) {
        const struct set_gain *gain = &period->gains.sets[i];

        self_bytes[region_index(chart, gain->set)] += (double)gain->metrics[METRIC_BYTES];
        for (const struct set *set = gain->set; set && set_is_counted(set); set = set->parent)
            bytes[region_index(chart, set)] += (double)gain->metrics[METRIC_BYTES];
    }
    bytes[REGIONS] = self_bytes[REGIONS]; /* these regions may nest, and would be counted twice */
    for (int region = 0; region <= REGIONS; region++) {
        if (bytes[region] == 0)
            continue;
        spread(chart, period, bytes[region], chart->traffic[region][thread].bytes);
        spread(chart, period, self_bytes[region], chart->traffic[region][thread].self_bytes);
    }
    if (period->gains.set_count) {
        chart->readings++;
        chart->reading_ns += (double)(period->end_ns - period->start_ns);
    }
}

static struct cell number_unless(int number, int others)
{
    return number == others ? cell_empty() : cell_integer(number);
}

static void add_slices(struct document *section, const struct bandwidth_chart *chart)
{
    static const struct column columns[] = {
        {"in_region", NULL, UNIT_ID, NULL, 0},     {"in_thread", NULL, UNIT_ID, NULL, 0},
        {"slice", NULL, UNIT_ID, NULL, 0},         {"bytes", NULL, UNIT_BYTES, NULL, 0},
        {"self_bytes", NULL, UNIT_BYTES, NULL, 0},
    };
    struct table *stored = STORED_TABLE_NEW(section, "slices", columns);

    for (int region = 0; region <= REGIONS; region++) {
        for (int thread = 0; thread <= THREADS; thread++) {
            const struct slice_bytes *traffic = &chart->traffic[region][thread];

            for (int i = 0; i < SLICES; i++) {
                if (traffic->bytes[i] > 0)
                    stored_table_add_row(stored,
                                         (struct cell[]){number_unless(region, REGIONS),
                                                         number_unless(thread, THREADS), cell_integer(i),
                                                         cell_ratio(traffic->bytes[i], 1),
                                                         cell_ratio(traffic->self_bytes[i], 1)});
            }
        }
    }
}

static void add_scale(struct document *section, const struct bandwidth_chart *chart)
{
    struct table *facts = document_add_table(section, "scale", NULL);

    table_add_fact(facts, "slices", UNIT_COUNT, cell_integer(SLICES));
    table_add_fact(facts, "slice_ns", UNIT_NANOSECONDS, cell_ratio(chart->slice_ns, 1));
    table_add_fact(facts, "reading_ns", UNIT_NANOSECONDS,
                   cell_ratio(chart->reading_ns, (double)chart->readings));
}

static bool add_chart(const struct report_page *page, struct document *section, const GPtrArray *threads,
                      GError **error)
{
    g_autoptr(GHashTable) thread_numbers = g_hash_table_new(NULL, NULL);
    g_autofree struct bandwidth_chart *chart = g_new0(struct bandwidth_chart, 1);

    chart->page = page;
    chart->slice_ns = (double)MAX(page->recording->info.duration_ns, 1) / SLICES;
    chart->thread_numbers = thread_numbers;
    for (guint i = 0; i < MIN(threads->len, THREADS); i++)
        g_hash_table_insert(thread_numbers, (void *)((const struct row *)threads->pdata[i])->owner->thread,
                            GUINT_TO_POINTER(i + 1));
    if (!timeline_for_each(page->recording, add_period, chart, error))
        return false;
    add_slices(section, chart);
    add_scale(section, chart);
    return true;
}

bool page_fill_bandwidth(struct report_page *page, struct document *section, GError **error)
{
    g_auto(Listing) threads = {0};
    g_auto(Listing) pairs = {0};

    if (!listing_make(&threads, page, "thread", error) || !listing_make(&pairs, page, "region,thread", error))
        return false;
    page_note_limit(section, "threads", stored_table_copy(section, "threads", threads.rows, PAGE_MAX_ROWS),
                    threads.rows->rows->len, "report --by thread");
    page_note_limit(section, "rows by region and thread",
                    stored_table_copy(section, "pairs", pairs.rows, PAGE_MAX_ROWS), pairs.rows->rows->len,
                    "report --by region,thread");
    return !page_needs_intervals(page, section) || add_chart(page, section, threads.rows->rows, error);
}
