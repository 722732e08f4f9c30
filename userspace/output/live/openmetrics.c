#include "output/live/openmetrics.h"

#include "base/units.h"

#include <inttypes.h>

struct metrics_response {
    GString *text;
    enum metrics_dialect dialect;
};

static const struct metric_family {
    const char *name;
    const char *help;
} families[FIGURE_COUNT] = {
    [FIGURE_ENTRIES] = {"entries", "Times that the region was entered."},
    [FIGURE_TIME_NS] = {"region_seconds", "Wall time in the region, summed over threads."},
    [FIGURE_INSTRUCTIONS] = {"instructions", "Instructions executed in the region and those inside it."},
    [FIGURE_LOADS] = {"loads", "Memory operands read."},
    [FIGURE_STORES] = {"stores", "Memory operands written."},
    [FIGURE_READ_BYTES] = {"read_bytes", "Bytes read, with those of memcpy and memmove."},
    [FIGURE_WRITTEN_BYTES] = {"written_bytes", "Bytes written, with those of memcpy, memmove and memset."},
    [FIGURE_BYTES] = {"bytes", "The sum of the bytes read and written."},
    [FIGURE_SELF_INSTRUCTIONS] = {"self_instructions", "Instructions, without nested regions."},
    [FIGURE_SELF_BYTES] = {"self_bytes", "Bytes, without nested regions."},
};

const char *openmetrics_content_type(enum metrics_dialect dialect)
{
    return dialect == DIALECT_OPENMETRICS ? "application/openmetrics-text; version=1.0.0; charset=utf-8"
                                          : "text/plain; version=0.0.4; charset=utf-8";
}

static void describe(struct metrics_response *response, const char *name, const char *suffix,
                     const char *type, const char *help)
{
    g_string_append_printf(response->text, "# TYPE dbmbpf_%s%s %s\n# HELP dbmbpf_%s%s %s\n", name, suffix,
                           type, name, suffix, help);
}

static void describe_counter(struct metrics_response *response, const char *name, const char *help)
{
    describe(response, name, response->dialect == DIALECT_OPENMETRICS ? "" : "_total", "counter", help);
}

static void append_value(struct metrics_response *response, uint64_t value, bool is_ns)
{
    if (is_ns)
        g_string_append_printf(response->text, " %" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_SECOND,
                               value % NS_PER_SECOND);
    else
        g_string_append_printf(response->text, " %" PRIu64 "\n", value);
}

/* Escapes a label's value. The text is printable, so it has no line break to escape. */
static char *escape(const char *text)
{
    GString *escaped = g_string_new(text);

    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    return g_string_free(escaped, FALSE);
}

static char *labels_of(const struct live_region *region)
{
    g_autofree char *program = escape(region->program);
    g_autofree char *region_name = escape(region->name);

    return g_strdup_printf("{program=\"%s\",region=\"%s\"}", program, region_name);
}

static void write_regions(struct metrics_response *response, const GPtrArray *regions)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);

    describe(response, "estimated", "", "gauge",
             "1 if instructions, accesses and bytes are estimates, or are not known.");
    for (guint i = 0; i < regions->len; i++) {
        g_ptr_array_add(labels, labels_of(regions->pdata[i]));
        g_string_append_printf(response->text, "dbmbpf_estimated%s", (char *)labels->pdata[i]);
        append_value(response, ((const struct live_region *)regions->pdata[i])->is_estimated, false);
    }
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        describe_counter(response, families[figure].name, families[figure].help);
        for (guint i = 0; i < regions->len; i++) {
            const struct live_region *region = regions->pdata[i];

            g_string_append_printf(response->text, "dbmbpf_%s_total%s", families[figure].name,
                                   (char *)labels->pdata[i]);
            append_value(response, region->totals[figure].value, figure == FIGURE_TIME_NS);
        }
    }
}

static void write_losses(struct metrics_response *response, const GPtrArray *losses)
{
    describe_counter(response, "losses", "What could not be counted or measured, by kind.");
    for (guint i = 0; i < losses->len; i++) {
        const struct live_loss *loss = losses->pdata[i];

        g_string_append_printf(response->text, "dbmbpf_losses_total{kind=\"%s\"}", loss->kind);
        append_value(response, loss->total.value, false);
    }
}

GBytes *openmetrics_write(const struct live_totals *live, uint64_t failed_reads, enum metrics_dialect dialect)
{
    struct metrics_response response = {g_string_new(NULL), dialect};

    write_regions(&response, live->regions);
    write_losses(&response, live->losses);
    describe(&response, "processes", "", "gauge", "Processes that are being recorded.");
    g_string_append(response.text, "dbmbpf_processes");
    append_value(&response, live->running_processes, false);
    describe_counter(&response, "recorded_seconds",
                     "The length of the recording that the other counters cover.");
    g_string_append(response.text, "dbmbpf_recorded_seconds_total");
    append_value(&response, live->recorded_ns.value, true);
    describe_counter(&response, "failed_reads",
                     "Times that the recording could not be read, so that counters were late.");
    g_string_append(response.text, "dbmbpf_failed_reads_total");
    append_value(&response, failed_reads, false);
    if (dialect == DIALECT_OPENMETRICS)
        g_string_append(response.text, "# EOF\n");
    return g_string_free_to_bytes(response.text);
}
