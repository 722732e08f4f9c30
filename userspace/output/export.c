#include "output/export.h"

static const struct export_format formats[] = {
    {"html", export_html, true},   {"callgrind", export_callgrind, false},
    {"pprof", export_pprof, true}, {"perfetto", export_perfetto, true},
    {"zray", export_zray, false},  {NULL, NULL, false},
};

const struct export_format *export_find(const char *name)
{
    for (const struct export_format *format = formats; format->name; format++) {
        if (g_strcmp0(format->name, name) == 0)
            return format;
    }
    return NULL;
}

char *export_names(void)
{
    GString *names = g_string_new(NULL);

    for (const struct export_format *format = formats; format->name; format++)
        g_string_append_printf(names, "%s%s", names->len ? ", " : "", format->name);
    return g_string_free(names, FALSE);
}

struct join *export_join(const struct export_job *job, const char *by, GError **error)
{
    struct grouping grouping;

    return grouping_parse(by, &grouping, error) ? join_new(job->recording, &grouping, error) : NULL;
}

void export_add_notices(struct export_job *job, const struct join *join)
{
    g_autoptr(Document) report = report_start(join);

    g_free(job->remarks->title);
    job->remarks->title = g_steal_pointer(&report->title);
    for (guint i = 0; i < report->notices->len; i++) {
        const struct notice *notice = &g_array_index(report->notices, struct notice, i);

        document_add_notice(job->remarks, notice->kind, "%s", notice->text);
    }
}
