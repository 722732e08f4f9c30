#include "analysis/report/report.h"

#include "analysis/report/report_columns.h"
#include "analysis/report/report_notices.h"
#include "base/text.h"

/* Describes a merged recording. */
static char *describe_sources(const struct recording *recording)
{
    g_autoptr(GHashTable) hosts = g_hash_table_new(NULL, NULL);
    const char *command = recording->info.command;

    for (guint i = 0; i < recording->sources->len; i++)
        g_hash_table_add(hosts, (void *)recording_source(recording, i + 1)->host);
    return g_strdup_printf("%s%s%u recordings from %u host%s", command, *command ? ": " : "",
                           recording->sources->len, g_hash_table_size(hosts),
                           g_hash_table_size(hosts) == 1 ? "" : "s");
}

/* Says what was recorded, for the title. */
static char *describe_scope(const struct recording *recording)
{
    const struct recording_info *info = &recording->info;
    guint count = recording->processes->len;
    const struct recording_process *first = count ? recording->processes->pdata[0] : NULL;
    const char *plural = count == 1 ? "" : "es";

    if (recording->sources->len > 1)
        return describe_sources(recording);
    switch (info->scope) {
    case SCOPE_COMMAND:
        return g_strdup(info->command);
    case SCOPE_MACHINE:
        return g_strdup_printf("%u process%s on %s", count, plural, info->host);
    case SCOPE_CGROUP:
        return g_strdup_printf("%u process%s in cgroup %s", count, plural, info->cgroup);
    default:
        if (first && first->pid == info->pid)
            return g_strdup_printf("%s (PID %u)", first->name, info->pid);
        return g_strdup_printf("PID %u and its descendants", info->pid);
    }
}

static char *make_title(const struct recording *recording)
{
    const struct recording_info *info = &recording->info;
    g_autofree char *duration = text_duration((double)info->duration_ns);
    g_autofree char *scope = describe_scope(recording);

    return g_strdup_printf("%s, recorded for %s%s%s", scope, duration, *info->ending ? "; " : "",
                           info->ending);
}

static struct cell unless_zero(uint64_t value)
{
    return value ? cell_integer(value) : cell_empty();
}

static struct cell if_sampled(const struct recording_info *info, double fraction)
{
    return info->mode == MODE_SAMPLED ? cell_ratio(fraction, 1) : cell_empty();
}

static void add_mode_facts(struct table *facts, const struct recording_info *info)
{
    static const char *const modes[MODE_COUNT] = {
        [MODE_EXACT] = "exact", [MODE_EVERY] = "every", [MODE_SAMPLED] = "sampled"};

    table_add_fact(facts, "mode", UNIT_TEXT, cell_text(modes[info->mode]));
    table_add_fact(facts, "every", UNIT_COUNT, unless_zero(info->mode == MODE_EVERY ? info->every : 0));
    table_add_fact(facts, "budget", UNIT_SHARE, if_sampled(info, info->budget));
    table_add_fact(facts, "burst_share", UNIT_SHARE, if_sampled(info, info->burst_share));
    table_add_fact(facts, "overhead", UNIT_SHARE, if_sampled(info, info->overhead));
}

static void add_facts(struct table *facts, const struct recording *recording)
{
    static const char *const scopes[SCOPE_COUNT] = {[SCOPE_PID] = "pid",
                                                    [SCOPE_COMMAND] = "command",
                                                    [SCOPE_MACHINE] = "machine",
                                                    [SCOPE_CGROUP] = "cgroup"};
    const struct recording_info *info = &recording->info;
    g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(info->started_us / G_USEC_PER_SEC);
    g_autofree char *started = start ? g_date_time_format_iso8601(start) : g_strdup("");

    table_add_fact(facts, "scope", UNIT_TEXT, cell_text(scopes[info->scope]));
    table_add_fact(facts, "command", UNIT_TEXT, cell_text(info->command));
    table_add_fact(facts, "pid", UNIT_ID, unless_zero(info->pid));
    table_add_fact(facts, "cgroup", UNIT_TEXT, cell_text(info->cgroup));
    table_add_fact(facts, "host", UNIT_TEXT, cell_text(info->host));
    table_add_fact(facts, "sources", UNIT_COUNT, cell_integer(recording->sources->len));
    table_add_fact(facts, "started", UNIT_TEXT, cell_text(started));
    table_add_fact(facts, "duration_ns", UNIT_NANOSECONDS, cell_integer(info->duration_ns));
    table_add_fact(facts, "finished", UNIT_FLAG, cell_flag(recording->finished));
    table_add_fact(facts, "ending", UNIT_TEXT, cell_text(info->ending));
    table_add_fact(facts, "region_filter", UNIT_TEXT, cell_text(info->region_filter));
    table_add_fact(facts, "tick_hz", UNIT_COUNT, unless_zero(info->tick_hz));
    add_mode_facts(facts, info);
}

struct document *report_start(const struct join *join)
{
    struct document *document = document_new();
    struct table *facts = document_add_table(document, "recording", NULL);

    document->title = make_title(join->recording);
    add_facts(facts, join->recording);
    report_add_notices(document, facts, join);
    return document;
}

struct document *report_document(const struct join *join, struct table **rows)
{
    struct document *document = report_start(join);

    *rows = document_add_table(document, REPORT_ROWS, join);
    report_add_columns(*rows, join);
    g_ptr_array_extend((*rows)->rows, join->rows.items, NULL, NULL);

    const struct column *time = table_find_column(*rows, "time_share", NULL);
    if (time && join->ticks > 0)
        table_sort(*rows, time);
    return document;
}
