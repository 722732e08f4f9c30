#include "analysis/page/latency.h"

#include <math.h>

#define MAX_BARS 64

/* The shortest latency in a bucket. The bucket after the last gives the end of the histogram. */
static double bucket_start_ns(uint32_t bucket, uint64_t hz)
{
    double cycles = bucket < HISTOGRAM_STEPS ? bucket
                                             : ldexp(HISTOGRAM_STEPS + bucket % HISTOGRAM_STEPS,
                                                     (int)(bucket / HISTOGRAM_STEPS) - 1);

    return cycles * 1e9 / (double)hz;
}

static void add_histogram(struct table *stored, guint number, const struct owner *owner, uint64_t hz)
{
    uint64_t buckets[HISTOGRAM_BUCKETS] = {0};
    uint32_t first = 0, last = HISTOGRAM_BUCKETS - 1, step = 1;

    if (!owner_sum_latencies(owner, false, buckets))
        return;
    while (first < last && !buckets[first])
        first++;
    while (first < last && !buckets[last])
        last--;
    /* Neighbouring buckets are joined until the bars fit. */
    while (last / step - first / step >= MAX_BARS)
        step *= 2;
    for (uint32_t start = first - first % step; start <= last; start += step) {
        uint32_t end = MIN(start + step, HISTOGRAM_BUCKETS);
        uint64_t count = 0;

        for (uint32_t i = start; i < end; i++)
            count += buckets[i];
        stored_table_add_row(stored,
                             (struct cell[]){cell_integer(number), cell_ratio(bucket_start_ns(start, hz), 1),
                                             cell_ratio(bucket_start_ns(end, hz), 1), cell_integer(count)});
    }
}

bool page_fill_latency(struct report_page *page, struct document *section, GError **error G_GNUC_UNUSED)
{
    static const struct column columns[] = {
        {"in_region", NULL, UNIT_ID, NULL, 0},
        {"from_ns", NULL, UNIT_NANOSECONDS, NULL, 0},
        {"to_ns", NULL, UNIT_NANOSECONDS, NULL, 0},
        {"executions", NULL, UNIT_COUNT, NULL, 0},
    };
    struct table *stored = STORED_TABLE_NEW(section, "bars", columns);
    const GPtrArray *regions = page->regions.rows->rows;
    uint64_t hz = page->recording->info.tsc_hz;

    for (guint i = 0; hz && i < regions->len; i++)
        add_histogram(stored, i, ((const struct row *)regions->pdata[i])->owner, hz);
    if (stored->rows->len == 0)
        document_add_notice(
            section, PAGE_MISSING,
            "No region both began and ended in this recording. Put DBMBPF_BEGIN and DBMBPF_END "
            "around the code that you want timed.");
    return true;
}
