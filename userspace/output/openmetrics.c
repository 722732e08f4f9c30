#include "output/openmetrics.h"

#include "base/units.h"

#include <inttypes.h>

struct page {
    GString *text;
    enum metrics_dialect dialect;
};

static const struct family {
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

static void describe(struct page *page, const char *name, const char *suffix, const char *type,
                     const char *help)
{
    g_string_append_printf(page->text, "# TYPE dbmbpf_%s%s %s\n# HELP dbmbpf_%s%s %s\n", name, suffix, type,
                           name, suffix, help);
}

static void describe_counter(struct page *page, const char *name, const char *help)
{
    describe(page, name, page->dialect == DIALECT_OPENMETRICS ? "" : "_total", "counter", help);
}

static void append_value(struct page *page, uint64_t value, bool is_ns)
{
    if (is_ns)
        g_string_append_printf(page->text, " %" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_SECOND,
                               value % NS_PER_SECOND);
    else
        g_string_append_printf(page->text, " %" PRIu64 "\n", value);
}

/* The text is printable, so it has no line break. */
static char *escape(const char *text)
{
    GString *escaped = g_string_new(text);

    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    return g_string_free(escaped, FALSE);
}

static char *labels_of(const struct meter *meter)
{
    g_autofree char *program = escape(meter->program);
    g_autofree char *region = escape(meter->region);

    return g_strdup_printf("{program=\"%s\",region=\"%s\"}", program, region);
}

static void write_meters(struct page *page, const GPtrArray *meters)
{
    g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);

    describe(page, "estimated", "", "gauge",
             "1 if instructions, accesses and bytes are estimates, or are not known.");
    for (guint i = 0; i < meters->len; i++) {
        g_ptr_array_add(labels, labels_of(meters->pdata[i]));
        g_string_append_printf(page->text, "dbmbpf_estimated%s", (char *)labels->pdata[i]);
        append_value(page, ((const struct meter *)meters->pdata[i])->is_estimated, false);
    }
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        describe_counter(page, families[figure].name, families[figure].help);
        for (guint i = 0; i < meters->len; i++) {
            const struct meter *meter = meters->pdata[i];

            g_string_append_printf(page->text, "dbmbpf_%s_total%s", families[figure].name,
                                   (char *)labels->pdata[i]);
            append_value(page, meter->totals[figure].value, figure == FIGURE_TIME_NS);
        }
    }
}

static void write_losses(struct page *page, const GPtrArray *losses)
{
    describe_counter(page, "losses", "What could not be counted or measured, by kind.");
    for (guint i = 0; i < losses->len; i++) {
        const struct loss_meter *loss = losses->pdata[i];

        g_string_append_printf(page->text, "dbmbpf_losses_total{kind=\"%s\"}", loss->kind);
        append_value(page, loss->total.value, false);
    }
}

GBytes *openmetrics_write(const struct follower *follower, uint64_t failed_reads,
                          enum metrics_dialect dialect)
{
    struct page page = {g_string_new(NULL), dialect};

    write_meters(&page, follower->meters);
    write_losses(&page, follower->losses);
    describe(&page, "processes", "", "gauge", "Processes that are being recorded.");
    g_string_append(page.text, "dbmbpf_processes");
    append_value(&page, follower->running_processes, false);
    describe_counter(&page, "recorded_seconds", "The length of the recording that the other counters cover.");
    g_string_append(page.text, "dbmbpf_recorded_seconds_total");
    append_value(&page, follower->recorded_ns.value, true);
    describe_counter(&page, "failed_reads",
                     "Times that the recording could not be read, so that counters were late.");
    g_string_append(page.text, "dbmbpf_failed_reads_total");
    append_value(&page, failed_reads, false);
    if (dialect == DIALECT_OPENMETRICS)
        g_string_append(page.text, "# EOF\n");
    return g_string_free_to_bytes(page.text);
}
