#include "analysis/trace/trace_notices.h"

#include "analysis/join/join.h"
#include "recording/losses.h"

#include <inttypes.h>

static const enum metric compared[] = {
    METRIC_INSTRUCTIONS,       METRIC_LOADS,         METRIC_STORES,
    METRIC_READ_BYTES,         METRIC_WRITTEN_BYTES, METRIC_COPY_READ_BYTES,
    METRIC_COPY_WRITTEN_BYTES,
};

/* What the recording's counters say. */
struct counted_totals {
    uint64_t amounts[METRIC_COUNT];
    uint64_t untraceable; /* instructions in functions that have no third body */
};

static void sum_rows(const struct join *join, struct counted_totals *counted)
{
    for (guint i = 0; i < join->rows.items->len; i++) {
        const struct row *row = join->rows.items->pdata[i];
        const struct function *function = row->place->function;

        metrics_add(counted->amounts, row->total);
        if (function && !function_has_third_body(function))
            counted->untraceable += row->total[METRIC_INSTRUCTIONS];
    }
}

static void add_count(struct document *document, const char *kind, const char *lead, uint64_t count)
{
    if (count)
        document_add_notice(document, kind, "%s: %" PRIu64 ".", lead, count);
}

static void report_extent(struct document *document, const uint64_t *traced, const uint64_t *counted)
{
    g_autoptr(GString) differences = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(compared); i++) {
        if (traced[compared[i]] != counted[compared[i]])
            g_string_append_printf(differences, "%s%s %" PRIu64 " of %" PRIu64, differences->len ? ", " : "",
                                   metric_name(compared[i]), traced[compared[i]], counted[compared[i]]);
    }
    if (!differences->len)
        document_add_notice(document, "trace_complete",
                            "The trace has all that was counted: %" PRIu64 " instructions, %" PRIu64
                            " loads and %" PRIu64 " stores.",
                            traced[METRIC_INSTRUCTIONS], traced[METRIC_LOADS], traced[METRIC_STORES]);
    else
        document_add_notice(
            document, "trace_partial", "The trace has %.2f%% of the instructions counted: %s.",
            100.0 * (double)traced[METRIC_INSTRUCTIONS] / (double)MAX(counted[METRIC_INSTRUCTIONS], 1),
            differences->str);
}

static void report_causes(struct document *document, const struct traces *traces,
                          const struct trace_totals *totals)
{
    const GArray *streams = traces_streams(traces);
    uint64_t gaps = 0;

    for (guint i = 0; i < streams->len; i++)
        gaps += g_array_index(streams, struct trace_stream, i).gaps;
    add_count(document, "trace_gaps", "Gaps, where the collector did not keep up",
              MAX(gaps, totals->breaks[TRACE_AFTER_LOSS]));
    add_count(document, "trace_undecodable", "Gaps, where a chunk could not be decoded to its end",
              totals->undecodable);
    add_count(document, "trace_unknown",
              "References whose address is not known, as in gathers, scatters and inline assembly",
              totals->unknown);
    add_count(document, "trace_disagreements",
              "Some addresses may be wrong. Times that a register was not as it had been worked out",
              totals->disagreements);
}

static bool has_notice(const struct document *document, const char *kind)
{
    for (guint i = 0; i < document->notices->len; i++) {
        if (g_str_equal(g_array_index(document->notices, struct notice, i).kind, kind))
            return true;
    }
    return false;
}

/* Says why traces lack their ends, unless the document has the report's notices, which say the same. */
static void report_ends(struct document *document, const struct recording *recording)
{
    const char *const names[] = {LOSS_TRACE_CUT, LOSS_TRACE_DAMAGED, LOSS_TRACES};

    if (!recording->finished && !has_notice(document, "unfinished"))
        document_add_notice(document, "trace_unfinished",
                            "The recording is unfinished, so each running thread lacks its last records.");
    for (size_t i = 0; i < G_N_ELEMENTS(names) && !has_notice(document, "loss"); i++) {
        g_autofree char *lead = g_strconcat("Lost: ", loss_explanation(names[i]), NULL);
        uint64_t count = 0;

        for (guint j = 0; j < recording->losses->len; j++) {
            const struct recording_loss *loss = recording->losses->pdata[j];

            count += g_str_equal(loss->name, names[i]) ? loss->count : 0;
        }
        add_count(document, "trace_loss", lead, count);
    }
}

bool trace_add_notices(struct document *document, const struct recording *recording,
                       const struct traces *traces, const struct trace_totals *totals, GError **error)
{
    struct grouping grouping;
    struct counted_totals counted = {0};
    g_autoptr(Join) join =
        grouping_parse("function", &grouping, error) ? join_new(recording, &grouping, error) : NULL;

    if (!join)
        return false;
    sum_rows(join, &counted);
    report_extent(document, totals->amounts, counted.amounts);
    add_count(document, "trace_other_builds", "Instructions in code that was not built with --dbmbpf=trace",
              counted.untraceable);
    if (*recording->info.trace_filter)
        document_add_notice(document, "trace_windows", "Only parts were traced, as it was recorded with %s.",
                            recording->info.trace_filter);
    if (join->owners->is_incomplete && !has_notice(document, "not_exact"))
        document_add_notice(
            document, "not_exact",
            "Counts are not all exact, and the trace may lack parts; dbmbpf report says why.");
    report_ends(document, recording);
    report_causes(document, traces, totals);
    add_count(document, "trace_cut_off",
              "Executions cut off in mid-flight, where trace and counts may differ", join->cut_off);
    return true;
}
