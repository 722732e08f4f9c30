#include "analysis/report.h"

#include "base/text.h"

static char *make_title(const struct recording *recording)
{
    const struct recording_info *info = &recording->info;
    const struct recording_process *first = recording->processes->len ? recording->processes->pdata[0] : NULL;
    g_autofree char *duration = text_duration((double)info->duration_ns);
    g_autofree char *subject = *info->command
                                   ? g_strdup(info->command)
                                   : g_strdup_printf("%s (PID %u)", first ? first->name : "?", info->pid);

    return g_strdup_printf("%s, recorded for %s%s%s", subject, duration, *info->ending ? "; " : "",
                           info->ending);
}

static struct cell unless_zero(uint64_t value)
{
    return value ? cell_integer(value) : cell_empty();
}

static void add_facts(struct table *facts, const struct recording *recording)
{
    const struct recording_info *info = &recording->info;
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(info->started_us / G_USEC_PER_SEC);
    g_autofree char *started = start ? g_date_time_format_iso8601(start) : g_strdup("");

    table_add_fact(facts, "command", UNIT_TEXT, cell_text(info->command));
    table_add_fact(facts, "pid", UNIT_ID, unless_zero(info->pid));
    table_add_fact(facts, "host", UNIT_TEXT, cell_text(info->host));
    table_add_fact(facts, "started", UNIT_TEXT, cell_text(started));
    table_add_fact(facts, "duration_ns", UNIT_NANOSECONDS, cell_integer(info->duration_ns));
    table_add_fact(facts, "finished", UNIT_FLAG, cell_flag(recording->finished));
    table_add_fact(facts, "ending", UNIT_TEXT, cell_text(info->ending));
    table_add_fact(facts, "region_filter", UNIT_TEXT, cell_text(info->region_filter));
    table_add_fact(facts, "tick_hz", UNIT_COUNT, unless_zero(info->tick_hz));
}

struct document *report_document(const struct join *join, struct table **rows)
{
    struct document *document = document_new();
    struct table *facts = document_add_table(document, "recording", NULL);

    document->title = make_title(join->recording);
    add_facts(facts, join->recording);
    report_add_notices(document, facts, join);
    *rows = document_add_table(document, REPORT_ROWS, join);
    report_add_columns(*rows, join);
    g_ptr_array_extend((*rows)->rows, join->rows.items, NULL, NULL);
    return document;
}
