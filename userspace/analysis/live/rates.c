#include "analysis/live/rates.h"

#include "base/text.h"
#include "base/units.h"
#include "recording/losses.h"

#include <inttypes.h>

const char *const rate_column_names[RATE_COLUMN_COUNT + 1] = {
    [RATE_BYTES] = "bytes", [RATE_INSTRUCTIONS] = "instructions", [RATE_ENTRIES] = "entries",
    [RATE_TIME] = "time",   [RATE_PROGRAM] = "program",           [RATE_REGION] = "region",
};

struct rate {
    const struct live_region *region;
    uint64_t totals[FIGURE_COUNT]; /* at the last update */
    uint64_t gains[FIGURE_COUNT];  /* since the update before that */
};

struct rates {
    GArray *rows; /* a struct rate for each live region */
    uint64_t recorded_ns;
    uint64_t period_ns; /* the recorded time that the gains took */
    enum recording_mode mode;
};

struct rates *rates_new(void)
{
    struct rates *rates = g_new0(struct rates, 1);

    rates->rows = g_array_new(FALSE, TRUE, sizeof(struct rate));
    return rates;
}

void rates_free(struct rates *rates)
{
    g_array_unref(rates->rows);
    g_free(rates);
}

bool rates_update(struct rates *rates, const struct live_totals *live, uint64_t least_ns)
{
    if (!live->summary || live->recorded_ns.value - rates->recorded_ns <= least_ns)
        return false;
    rates->period_ns = live->recorded_ns.value - rates->recorded_ns;
    rates->recorded_ns = live->recorded_ns.value;
    rates->mode = live->summary->mode;
    g_array_set_size(rates->rows, live->regions->len);
    for (guint i = 0; i < rates->rows->len; i++) {
        struct rate *rate = &g_array_index(rates->rows, struct rate, i);

        rate->region = live->regions->pdata[i];
        for (int j = 0; j < FIGURE_COUNT; j++) {
            rate->gains[j] = rate->region->totals[j].value - rate->totals[j];
            rate->totals[j] = rate->region->totals[j].value;
        }
    }
    return true;
}

static struct cell per_ns(const struct query *query, double factor)
{
    const struct rate *rate = query->row;

    return cell_ratio((double)rate->gains[query->argument] * factor,
                      (double)((const struct rates *)query->context)->period_ns);
}

static struct cell get_per_second(const struct query *query)
{
    return per_ns(query, NS_PER_SECOND);
}

static struct cell get_share(const struct query *query)
{
    return per_ns(query, 1);
}

CELL_GETTER(get_count, rate, rate->region->lacks_counts ? cell_empty() : get_per_second(query))
CELL_GETTER(get_estimate_sign, rate,
            cell_text(rate->region->is_estimated && !rate->region->lacks_counts ? "~" : ""))
CELL_GETTER(get_program, rate, cell_text(rate->region->program))
CELL_GETTER(get_region, rate, cell_text(rate->region->name))

/* The names come last, where a narrow terminal cuts them short. */
static const struct column columns[RATE_COLUMN_COUNT] = {
    [RATE_BYTES] = {NULL, "bytes/s", UNIT_BYTES, get_count, FIGURE_BYTES},
    [RATE_INSTRUCTIONS] = {NULL, "instructions/s", UNIT_COUNT, get_count, FIGURE_INSTRUCTIONS},
    [RATE_ENTRIES] = {NULL, "entries/s", UNIT_COUNT, get_per_second, FIGURE_ENTRIES},
    [RATE_TIME] = {NULL, "time", UNIT_SHARE, get_share, FIGURE_TIME_NS},
    [RATE_PROGRAM] = {NULL, "program", UNIT_TEXT, get_program, 0},
    [RATE_REGION] = {NULL, "region", UNIT_TEXT, get_region, 0},
};

static char *make_title(const struct rates *rates, const struct live_totals *live)
{
    g_autofree char *period = text_duration((double)rates->period_ns);
    g_autofree char *whole = text_duration((double)rates->recorded_ns);

    if (!rates->period_ns)
        return g_strdup("Waiting for counts; an attach needs a program built with dbmbpf-cc");
    return g_strdup_printf("%u process%s running; rates over the last %s of %s", live->running_processes,
                           live->running_processes == 1 ? "" : "es", period, whole);
}

static void add_notices(struct document *document, const struct rates *rates, const struct live_totals *live)
{
    if (rates->mode != MODE_EXACT)
        document_add_notice(document, "estimated",
                            "~ bytes and instructions are estimated; - no sample reached it");
    if (live->regions->len > LIVE_MAX_REGIONS)
        document_add_notice(document, "overflow", "All rows beyond the first %d are summed as " LIVE_OVERFLOW,
                            LIVE_MAX_REGIONS);
    for (guint i = 0; i < live->losses->len; i++) {
        const struct live_loss *loss = live->losses->pdata[i];
        const char *explanation = loss_explanation(loss->kind);

        if (loss->total.value)
            document_add_notice(document, "loss", "Lost so far: %s: %" PRIu64,
                                explanation ? explanation : loss->kind, loss->total.value);
    }
}

struct document *rates_document(const struct rates *rates, const struct live_totals *live,
                                enum rate_column order)
{
    struct document *document = document_new();
    struct table *table = document_add_table(document, "rows", rates);

    document->title = make_title(rates, live);
    if (rates->mode != MODE_EXACT)
        table_add_column(table, (struct column){NULL, " ", UNIT_TEXT, get_estimate_sign, 0});
    TABLE_ADD_COLUMNS(table, columns);
    for (guint i = 0; i < rates->rows->len; i++)
        g_ptr_array_add(table->rows, &g_array_index(rates->rows, struct rate, i));
    table_sort(table, &columns[RATE_TIME]);
    table_sort(table, &columns[order]);
    add_notices(document, rates, live);
    return document;
}
